/*
 * The search goes span by span, each of twice as many intervals as the last, so that its cost
 * follows the distance to the first hit of any kind. Every hit shortens the span.
 */
#include "src/target/values/search.h"

#include <signal.h>

#include "src/replayer/replayer.h"

struct span {
	struct timeline *timeline;
	const struct search *search;
	uint64_t start;
	uint64_t end;
	struct search_result *result;
};

static bool is_forward(const struct span *span)
{
	return span->search->direction == FORWARD;
}

static bool can_stop(const struct span *span, uint32_t thread)
{
	return !span->search->is_alone || thread == span->search->thread;
}

static void take_hit(struct span *span, struct search_result hit)
{
	*span->result = hit;
	if (is_forward(span))
		span->end = hit.time;
	else
		span->start = hit.time;
}

static struct bkt_error *is_at_breakpoint(const struct search *search, struct cursor cursor,
					  bool *ret)
{
	struct entry entry;

	TRY(cursor_read(cursor, &entry));
	*ret |= entry.kind == ENTRY_INSN && code_ranges_overlap(search->ranges, search->range_count,
								entry.mapping, entry.address, 1);
	return NULL;
}

/* THREAD ran the instructions from FIRST up to END within the span. */
static struct bkt_error *search_thread(struct span *span, const struct trace_thread *thread,
				       uint64_t first, uint64_t end, bool *found)
{
	const struct search *search = span->search;
	struct trace *trace = span->timeline->trace;
	struct search_result hit = { SEARCH_BREAKPOINT, .thread = thread->id };

	first += is_forward(span) && thread->id == search->reported_thread &&
		 first == search->reported_number;
	if (first >= end)
		return NULL;

	struct cursor cursor = { thread->history, is_forward(span) ? first : end - 1 };
	TRY(is_at_breakpoint(search, cursor, found));
	if (!*found && end - first > 1)
		TRY(cursor_find_code(&cursor, search->direction, is_forward(span) ? end - 1 : first,
				     search->ranges, search->range_count, trace->observer, found));
	if (!*found)
		return NULL;
	TRY(values_time_of(trace->values, thread->id, cursor.number, &hit.time));
	take_hit(span, hit);
	return NULL;
}

static struct bkt_error *find_breakpoint(struct span *span)
{
	const struct search *search = span->search;
	struct timeline *timeline = span->timeline;
	struct trace *trace = timeline->trace;
	AUTO_VECTOR thread_position_vector at_start = { 0 };
	AUTO_VECTOR thread_position_vector at_end = { 0 };
	bool is_shorter = true;

	for (size_t i = 0; i <= trace->threads.count; i++) {
		const struct trace_thread *thread =
			i ? trace->threads.items[i - 1] : trace_find_thread(trace, search->thread);
		uint64_t first, end;

		if (!thread || !can_stop(span, thread->id) ||
		    (thread->id == search->thread && (i || search->is_step)))
			continue;
		if (is_shorter) {
			TRY(timeline_threads_at(timeline, span->start, &at_start));
			TRY(timeline_threads_at(timeline, span->end, &at_end));
		}
		is_shorter = false;
		timeline_position_at(timeline, span->start, &at_start, thread, &first);
		timeline_position_at(timeline, span->end, &at_end, thread, &end);
		TRY(search_thread(span, thread, first, end, &is_shorter));
	}
	return NULL;
}

static struct bkt_error *collect_signals(struct timeline *timeline, struct event_reader *reader,
					 uint64_t end_offset)
{
	struct replay_event event;
	bool found;

	while (event_reader_position(reader).event_offset < end_offset) {
		struct recorded_signal signal = { event_reader_position(reader).time };

		TRY(event_reader_next(reader, &event, &found));
		if (!found)
			break;
		if (event.kind != EVENT_SIGNAL)
			continue;
		signal.thread = event.thread;
		memcpy(&signal.number, event.siginfo, sizeof(signal.number));
		if (signal.number > 0 && signal.number < NSIG)
			TRY(vector_push(&timeline->signals, signal));
	}
	return NULL;
}

/* They are kept, because every step within the interval asks again. */
static struct bkt_error *read_signals(struct timeline *timeline, size_t interval)
{
	struct values *values = timeline->trace->values;
	struct log_position from = values_checkpoint_position(values, interval);
	struct log_position to = values_checkpoint_position(values, interval + 1);
	struct event_reader *reader;

	if (timeline->signals_from == from.event_offset && timeline->signals_to == to.event_offset)
		return NULL;
	timeline->signals.count = 0;
	timeline->signals_from = timeline->signals_to = 0;
	TRY(event_reader_create(values, from, &reader));

	struct bkt_error *error = collect_signals(timeline, reader, to.event_offset);
	event_reader_destroy(reader);
	if (!error) {
		timeline->signals_from = from.event_offset;
		timeline->signals_to = to.event_offset;
	}
	return error;
}

static struct bkt_error *find_signal(struct span *span)
{
	struct timeline *timeline = span->timeline;
	struct values *values = timeline->trace->values;
	size_t last = values_checkpoint_before(values, span->end);
	/* One at the very end is the caller's to report, since a live process may have had it. */
	uint64_t end = MIN(span->end, timeline_end(timeline) - 1);

	for (size_t i = values_checkpoint_before(values, span->start); i <= last; i++) {
		TRY(read_signals(timeline, i));
		vector_for_each(signal, &timeline->signals) {
			if (signal->time <= span->start || signal->time > end ||
			    span->search->passed_signals[signal->number] ||
			    !can_stop(span, signal->thread))
				continue;
			take_hit(span, (struct search_result){ SEARCH_SIGNAL, signal->time,
							       signal->thread,
							       .signal = signal->number });
			return NULL;
		}
		if (i < last)
			TRY(observer_progress(timeline->trace->observer, "Searching", i, 0));
	}
	return NULL;
}

/* What the instruction before a loss did may be logged within it, so that counts as lost too. */
static void stop_beyond_loss(struct span *span, struct value_loss loss)
{
	const struct search *search = span->search;
	uint64_t first = loss.start - (loss.start > 0);
	uint64_t start = MAX(first, is_forward(span) ? search->from : span->start);
	uint64_t end = MIN(loss.end, span->end);
	bool has_hit = span->result->end != SEARCH_ARRIVED;

	/* The next span begins with it. */
	if (is_forward(span) && loss.start >= span->end && !has_hit && span->end != search->to)
		return;
	if (!is_forward(span) && !has_hit && start == loss.start && start > search->to)
		start--;
	timeline_tell_loss(span->timeline, "Watchpoints cannot be checked at", start, end,
			   loss.reason);
	if (!has_hit || (is_forward(span) ? end < span->end : start > span->start))
		take_hit(span,
			 (struct search_result){ SEARCH_LOSS, is_forward(span) ? end : start });
}

static struct bkt_error *find_access(struct span *span)
{
	const struct search *search = span->search;
	struct timeline *timeline = span->timeline;
	uint64_t start = span->start;
	uint64_t end = span->end;
	struct watch_hit hit;

	TRY(timeline_need_replayer(timeline));
	timeline->has_sought = false;
	while (start < end) {
		TRY(replayer_find_access(timeline->replayer, start, end, search->direction,
					 search->watches, search->watch_count, &hit));
		if (!hit.found && hit.loss.reason && !search->is_step)
			stop_beyond_loss(span, hit.loss);
		if (!hit.found)
			break;

		uint64_t time = is_forward(span) ? hit.after : hit.before;
		if (can_stop(span, hit.thread)) {
			take_hit(span, (struct search_result){ SEARCH_WATCHPOINT, time, hit.thread,
							       hit.address });
			break;
		}
		*(is_forward(span) ? &start : &end) = time;
	}
	return NULL;
}

static struct bkt_error *search_span(struct span *span)
{
	const struct search *search = span->search;
	bool is_one_instruction = search->is_step && span->end - span->start == 1 &&
				  (span->start == search->to || span->end == search->to) &&
				  (span->start == search->from || span->end == search->from);

	if (search->range_count && !is_one_instruction)
		TRY(find_breakpoint(span));
	if (is_forward(span))
		TRY(find_signal(span));
	return search->watch_count ? find_access(span) : NULL;
}

/* The time COUNT checkpoints beyond TIME, or the search's goal if that comes first. */
static uint64_t far_side(const struct values *values, const struct search *search, uint64_t time,
			 size_t count)
{
	if (search->direction == BACKWARD) {
		size_t index = values_checkpoint_before(values, time - 1);

		index -= MIN(index, count - 1);
		return MAX(search->to, values_checkpoint_position(values, index).time);
	}

	size_t index = values_checkpoint_before(values, time) + count;
	if (index >= values_checkpoint_count(values))
		return search->to;
	return MIN(search->to, values_checkpoint_position(values, index).time);
}

struct bkt_error *timeline_search(struct timeline *timeline, const struct search *search,
				  struct search_result *ret)
{
	*ret = (struct search_result){ SEARCH_ARRIVED, search->from };
	for (size_t count = 1; ret->end == SEARCH_ARRIVED && ret->time != search->to; count *= 2) {
		uint64_t near = ret->time;
		uint64_t far = far_side(timeline->trace->values, search, near, count);
		struct search_result result = { SEARCH_ARRIVED, far };

		TRY(search_span(&(struct span){ timeline, search, MIN(near, far), MAX(near, far),
						&result }));
		*ret = result;
	}
	return NULL;
}

/*
 * Running through a full recording. All threads move together, as they did when it was made, so
 * one request stands for all of them.
 */
#include "src/target/execution/execution.h"

#include "src/replayer/replayer.h"
#include "src/target/execution/handler.h"
#include "src/target/target_private.h"
#include "src/target/values/search.h"

struct value_replay {
	struct resume_request request;
	bool is_running;
	bool is_interrupted;

	/* Where the last move ended. */
	uint64_t time;
	uint32_t thread;
	/*
	 * Where it began, if it was a lone step. That is how GDB passes a breakpoint, which the
	 * other threads may reach meanwhile, so the move that follows looks there first.
	 */
	bool has_skipped;
	uint64_t skipped_from;
};

typedef VECTOR(struct watchpoint) watchpoint_vector;

static struct bkt_error *resume(struct target *target, const struct resume_request *request)
{
	if (!target->value_replay)
		target->value_replay = calloc(1, sizeof(*target->value_replay));
	if (!target->value_replay)
		return error_no_memory();

	TRY(target_record_checkpoint(target));
	target->value_replay->request = *request;
	target->value_replay->is_running = true;
	target->value_replay->is_interrupted = false;
	return NULL;
}

static bool is_running(const struct target *target, uint32_t id)
{
	return target->value_replay && target->value_replay->is_running;
}

static void interrupt(struct target *target, uint32_t id)
{
	target->value_replay->is_interrupted = true;
}

static struct bkt_error *stop_all(struct target *target)
{
	target->value_replay->is_running = false;
	return NULL;
}

static struct bkt_error *run_call(struct target *target, struct target_event *ret)
{
	const struct resume_request *request = &target->value_replay->request;
	AUTO_VECTOR u64_vector addresses = { 0 };
	int signal = 0;

	vector_for_each(raw, &target->breakpoints.raw) {
		if (!raw_is_watchpoint(raw))
			TRY(vector_push(&addresses, raw->address));
	}
	TRY(replayer_run_freely(target->timeline.replayer, request->thread_id, request->single_step,
				&addresses, &signal));
	ret->value = signal;
	if (signal && signal != SIGTRAP)
		ret->kind = TARGET_SIGNAL;
	else
		ret->kind = request->single_step ? TARGET_STEPPED : TARGET_BREAKPOINT;
	return NULL;
}

static struct bkt_error *is_present_at(struct timeline *timeline, uint64_t time, uint32_t thread,
				       bool *ret)
{
	AUTO_VECTOR thread_position_vector threads = { 0 };

	TRY(timeline_threads_at(timeline, time, &threads));
	*ret = false;
	vector_for_each(each, &threads)
		*ret |= each->thread == thread;
	return NULL;
}

/* Sets the search's goal. *IS_EDGE says that the history ends there, and not the request. */
static struct bkt_error *find_goal(struct target *target, struct search *search, bool *is_edge)
{
	const struct resume_request *request = &target->value_replay->request;
	struct timeline *timeline = &target->timeline;
	bool is_forward = request->direction == FORWARD;
	uint64_t start = is_forward ? 0 : timeline_start(timeline);
	uint64_t end = timeline_end(timeline);
	bool exists = true;
	struct cursor cursor;
	uint64_t time;

	*is_edge = true;
	search->to = is_forward ? end : MIN(start, search->from);
	if (!request->single_step && !request->until)
		return NULL;
	TRY(target_thread_cursor(target, request->thread_id, &cursor));

	struct history_stats stats = history_stats(cursor.history);
	uint64_t number = request->until;
	if (!number)
		TRY(step_over_handler(target, cursor, request->direction, &number));
	search->is_step &= number == cursor.number + request->direction || request->until;
	if (number < stats.first)
		search->to = search->from;
	if (number < stats.first || number > stats.end)
		return NULL;

	struct bkt_error *error =
		values_time_of(target->trace->values, request->thread_id, number, &time);
	if (error && error->code == BKT_ERROR_NOT_FOUND) {
		error_free(error);
		return NULL;
	}
	TRY(error);
	if (time < start || time >= end)
		return NULL;

	/* A step does not lead out of its thread. */
	if (number == stats.end)
		TRY(is_present_at(timeline, time, request->thread_id, &exists));
	time -= !exists;
	search->to = is_forward ? MAX(time, search->from) : MIN(time, search->from);
	*is_edge = !exists;
	return NULL;
}

static struct bkt_error *list_watches(const struct target *target, watchpoint_vector *watches)
{
	vector_for_each(raw, &target->breakpoints.raw) {
		if (raw_is_watchpoint(raw))
			TRY(vector_push(watches, raw_watchpoint(raw)));
	}
	return NULL;
}

/* The stepped instruction itself lies at one end of what the step passed. */
static struct bkt_error *search_skipped(struct target *target, struct search search,
					struct search_result *ret)
{
	const struct value_replay *replay = target->value_replay;
	bool is_forward = search.direction == FORWARD;

	*ret = (struct search_result){ SEARCH_ARRIVED, search.from };
	if (!replay->has_skipped || replay->time != search.from || search.is_alone ||
	    is_forward != (replay->skipped_from < search.from))
		return NULL;

	search.to = search.from + !is_forward;
	search.from = replay->skipped_from + is_forward;
	search.is_step = false;

	struct bkt_error *error = timeline_search(&target->timeline, &search, ret);
	if (error)
		ret->time = replay->time;
	return error;
}

static struct bkt_error *find_stop(struct target *target, struct search_result *ret, bool *is_edge)
{
	const struct value_replay *replay = target->value_replay;
	const struct resume_request *request = &replay->request;
	AUTO_VECTOR code_range_vector ranges = { 0 };
	AUTO_VECTOR watchpoint_vector watches = { 0 };
	uint64_t now = timeline_now(&target->timeline);
	struct cursor reported;

	TRY(breakpoints_ranges(&target->breakpoints, &ranges));
	TRY(list_watches(target, &watches));

	struct search search = {
		.direction = request->direction,
		.from = now,
		.ranges = ranges.items,
		.range_count = ranges.count,
		.watches = watches.items,
		.watch_count = watches.count,
		.passed_signals = target->passed_signals,
		.thread = request->thread_id,
		.is_alone = request->is_alone,
		.is_step = request->single_step,
		.reported_thread =
			replay->thread && replay->time == now ? replay->thread : request->thread_id,
	};
	TRY(target_thread_cursor(target, search.reported_thread, &reported));
	search.reported_number = reported.number;
	TRY(find_goal(target, &search, is_edge));
	TRY(search_skipped(target, search, ret));
	return ret->end == SEARCH_ARRIVED ? timeline_search(&target->timeline, &search, ret) : NULL;
}

/* The signal that ended the recording, or that the live process is stopped with. */
static void find_final_signal(const struct target *target, struct target_event *ret)
{
	const struct resume_request *request = &target->value_replay->request;

	vector_for_each(thread, &target->trace->threads) {
		uint32_t id = (*thread)->id;
		int signal = target_has_process(target)
				     ? (int)hash_map_get(&target->pending_signals, id)
				     : (*thread)->signal;

		if (signal && (!request->is_alone || id == request->thread_id))
			*ret = (struct target_event){ TARGET_SIGNAL, .thread_id = id,
						      .value = signal };
	}
}

static struct bkt_error *settle(struct target *target, uint64_t from, struct target_event *event)
{
	struct value_replay *replay = target->value_replay;
	struct timeline *timeline = &target->timeline;
	uint64_t now = timeline_now(timeline);
	enum presence presence;
	uint64_t number;

	if (event->kind == TARGET_NO_HISTORY && !timeline->in_past && from != now)
		find_final_signal(target, event);
	TRY(timeline_position(timeline, event->thread_id, &presence, &number));
	if (presence != THREAD_PRESENT)
		TRY(timeline_running_thread(timeline, &event->thread_id));

	replay->time = now;
	replay->thread = event->thread_id;
	replay->skipped_from = from;
	replay->has_skipped = replay->request.is_alone && replay->request.single_step &&
			      MAX(from, now) - MIN(from, now) > 1;
	return NULL;
}

static struct bkt_error *advance(struct target *target, struct target_event *ret)
{
	static const enum target_event_kind kinds[] = {
		[SEARCH_ARRIVED] = TARGET_STEPPED,       [SEARCH_BREAKPOINT] = TARGET_BREAKPOINT,
		[SEARCH_WATCHPOINT] = TARGET_WATCHPOINT, [SEARCH_SIGNAL] = TARGET_SIGNAL,
		[SEARCH_LOSS] = TARGET_VALUES_LOST,
	};
	uint64_t from = timeline_now(&target->timeline);
	struct search_result result = { .time = from };
	bool is_edge = false;

	timeline_go(&target->timeline, from);

	struct bkt_error *error = find_stop(target, &result, &is_edge);
	timeline_go(&target->timeline, result.time);
	if (!error) {
		ret->kind = result.end == SEARCH_ARRIVED && is_edge ? TARGET_NO_HISTORY
								    : kinds[result.end];
		ret->thread_id = result.thread ?: ret->thread_id;
		ret->value = result.signal;
		ret->address = result.address;
	}
	return error_first(error, settle(target, from, ret));
}

/* Whatever goes wrong, the threads are somewhere, and a front end can go on from there. */
static struct bkt_error *wait_for_event(struct target *target, struct pollfd *input, int timeout_ms,
					struct target_event *ret)
{
	struct value_replay *replay = target->value_replay;
	bool is_call = target->timeline.is_diverted && replay->request.direction == FORWARD;

	replay->is_running = false;
	ret->kind = TARGET_INTERRUPTED;
	ret->thread_id = replay->request.thread_id;
	if (replay->is_interrupted)
		return NULL;

	struct bkt_error *error = is_call ? run_call(target, ret) : advance(target, ret);
	if (error && error->code != BKT_ERROR_INTERRUPTED) {
		observer_notice(target->observer, "%s", error->message);
		ret->kind = TARGET_VALUES_LOST;
	}
	error_free(error);
	return NULL;
}

const struct execution_ops value_execution_ops = {
	.resume = resume,
	.is_running = is_running,
	.interrupt = interrupt,
	.stop_all = stop_all,
	.wait = wait_for_event,
};

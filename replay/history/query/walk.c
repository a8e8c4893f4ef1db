#include "replay/history/query/walk.h"

#include "replay/history/query/cursor_private.h"

struct held_event {
	uint64_t number;
	run_id id;
};

struct walk {
	struct history *history;
	uint64_t first;
	uint64_t last;
	const struct segment_visitor *visitor;
	struct segment held; /* It may go on in the next chunk. Its FIRST is 0 if there is none. */
	VECTOR(struct held_event) events;
	size_t next_event;
};

static struct bkt_error *hold_events(struct walk *walk, const struct view *view)
{
	const uint32_t *offsets = view->offsets.items;
	bool reaches_end = walk->last + 1 == history_end(walk->history);

	vector_remove(&walk->events, 0, walk->next_event);
	walk->next_event = 0;
	for (uint32_t i = 0; i < view->header.ids; i++) {
		struct held_event event = { view->header.first + offsets[i], view->content.ids[i] };

		if (offsets[i] == offsets[i + 1] && event.number >= walk->first &&
		    event.number <= walk->last + reaches_end)
			TRY(vector_push(&walk->events, event));
	}
	return NULL;
}

static struct bkt_error *release_events(struct walk *walk, uint64_t up_to)
{
	for (; walk->next_event < walk->events.count; walk->next_event++) {
		const struct held_event *event = &walk->events.items[walk->next_event];
		if (event->number > up_to)
			break;

		struct mark mark = run_table_mark(walk->history->store->runs, event->id);
		TRY(walk->visitor->event(walk->visitor->context, event->number, &mark));
	}
	return NULL;
}

static struct bkt_error *release_segment(struct walk *walk)
{
	if (!walk->held.first)
		return NULL;
	TRY(release_events(walk, walk->held.first));
	return walk->visitor->segment(walk->visitor->context, &walk->held);
}

/* SEGMENT is one chunk's part of a segment. */
static struct bkt_error *take_segment(struct walk *walk, struct segment *segment)
{
	if (segment->first < walk->first && segment->entry != SEGMENT_GAP)
		segment->entry = SEGMENT_SWITCH;
	segment->first = MAX(segment->first, walk->first);
	segment->last = MIN(segment->last, walk->last);
	if (segment->first > segment->last)
		return NULL;

	struct segment *held = &walk->held;
	if (held->first && held->number == segment->number && held->entry != SEGMENT_GAP &&
	    segment->entry != SEGMENT_GAP) {
		held->last = segment->last;
		return NULL;
	}
	TRY(release_segment(walk));
	*held = *segment;
	return NULL;
}

static struct bkt_error *walk_chunk(struct walk *walk, size_t index)
{
	struct history_store *store = walk->history->store;
	struct segment segment;
	struct view *view = NULL;

	TRY(history_view(walk->history, index, &view));
	if (view->damaged) {
		view_describe_segment(view, store->runs, view->header.segments > 0, &segment);
		segment.last = view->header.first + view->header.insns - 1;
		return take_segment(walk, &segment);
	}
	if (walk->visitor->event)
		TRY(hold_events(walk, view));

	uint64_t clock = store->clock;
	uint32_t item = walk->first > view->header.first ? view_find_segment(view, walk->first) : 0;
	for (; item < view->segments.count; item++) {
		view_describe_segment(view, store->runs, item, &segment);
		segment.last = view_segment_end(view, item) - 1;
		if (segment.first > walk->last)
			break;
		TRY(take_segment(walk, &segment));
		/* The visitor has read the history, which may have pushed our view out. */
		if (store->clock != clock) {
			TRY(history_view(walk->history, index, &view));
			clock = store->clock;
		}
	}
	return NULL;
}

static struct bkt_error *offer_chunk(struct walk *walk, size_t index, bool *is_passed)
{
	const struct chunk *chunk = history_chunk(walk->history, index);

	if (!walk->visitor->pass_chunk || !chunk || chunk->damaged ||
	    !chunk_lies_within(&chunk->header, walk->first, walk->last))
		return NULL;
	TRY(release_segment(walk));
	walk->held.first = 0;
	return walk->visitor->pass_chunk(walk->visitor->context, index, is_passed);
}

static struct bkt_error *walk_chunks(struct walk *walk, const struct observer *observer)
{
	struct history *history = walk->history;

	for (size_t index = history_first_chunk_for(history, walk->first);
	     index <= history_open_index(history); index++) {
		const struct chunk_header *header = history_header(history, index);
		bool is_passed = false;

		if (header->first > walk->last + 1)
			break;
		TRY(offer_chunk(walk, index, &is_passed));
		if (header->ids && !is_passed)
			TRY(walk_chunk(walk, index));
		TRY(observer_progress(observer, "Reading the history",
				      MAX(header->first, walk->first) - walk->first,
				      walk->last + 1 - walk->first));
	}
	TRY(release_segment(walk));
	return release_events(walk, UINT64_MAX);
}

struct bkt_error *history_walk(struct history *history, uint64_t first, uint64_t last,
			       const struct segment_visitor *visitor,
			       const struct observer *observer)
{
	struct walk walk = {
		.history = history,
		.first = MAX(first, history->first),
		.last = MIN(last, history_end(history) - 1),
		.visitor = visitor,
	};

	if (walk.first > walk.last + 1)
		return NULL;

	struct bkt_error *error = walk_chunks(&walk, observer);
	vector_deinit(&walk.events);
	return error;
}

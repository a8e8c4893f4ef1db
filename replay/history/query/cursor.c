/* Reading instructions, events and segments. */
#include "replay/history/query/cursor_private.h"

#include <inttypes.h>

struct bkt_error *cursor_locate(struct cursor cursor, size_t *index, struct view **ret)
{
	struct history *history = cursor.history;

	if (cursor.number < history->first || cursor.number > history_end(history))
		return error_new(BKT_ERROR_INVALID, "instruction %" PRIu64 " is not in the history",
				 cursor.number);
	*index = history_find_chunk(history, cursor.number);
	return history_view(history, *index, ret);
}

/* The events before id INDEX of the chunk in VIEW that lie in that chunk too. */
static uint32_t own_events_before(const struct view *view, uint32_t index)
{
	uint32_t first = index;

	while (first && view->offsets.items[first - 1] == view->offsets.items[index])
		first--;
	return index - first;
}

/* The events at the end of the chunks before CHUNK. *FIRST_CHUNK is where they begin. */
static size_t events_before_chunk(const struct history *history, size_t chunk, size_t *first_chunk)
{
	size_t count = 0;

	while (chunk > 0) {
		const struct chunk_header *header = history_header(history, --chunk);
		count += header->trailing_events;
		if (header->insns)
			break;
	}
	*first_chunk = chunk;
	return count;
}

static void read_insn(const struct run_table *runs, run_id id, uint32_t position, struct entry *ret)
{
	struct run run = run_table_run(runs, id);
	size_t offset = 0;

	for (uint32_t i = 0; i < position; i++)
		offset += run.sizes[i];
	ret->kind = ENTRY_INSN;
	ret->address = run.address + offset;
	ret->size = MIN(run.sizes[position], MAX_INSN_SIZE);
	memcpy(ret->code, run.code + offset, ret->size);
	ret->isa = run.isa;
	ret->mapping = run.mapping;
	ret->function = run_table_function(runs, id);
	ret->speculative = run.speculative;
}

/* A damaged chunk keeps its numbers: each of its segments gets one, and the last gets the rest. */
static void read_damaged(const struct chunk_header *header, uint64_t number, struct entry *ret)
{
	ret->kind = ENTRY_GAP;
	ret->gap = damaged_chunk_mark();
	ret->gap_last = header->first + header->insns - 1;
	ret->level = header->level;
	ret->segment = header->segments_before + MIN(number - header->first + 1, header->segments);
}

struct bkt_error *cursor_read(struct cursor cursor, struct entry *ret)
{
	const struct run_table *runs = cursor.history->store->runs;
	struct view *view = NULL;
	size_t chunk = 0;

	TRY(cursor_locate(cursor, &chunk, &view));
	*ret = (struct entry){ .kind = ENTRY_NOTHING };
	if (view->damaged) {
		read_damaged(&view->header, cursor.number, ret);
		if (cursor.number == history_end(cursor.history))
			ret->kind = ENTRY_NOTHING;
		return NULL;
	}

	uint32_t index = view_find_id(view, cursor.number);
	uint32_t item = view_find_segment(view, cursor.number);
	uint32_t position =
		(uint32_t)(cursor.number - view->header.first) - view->offsets.items[index];

	ret->segment = view->header.segments_before + item;
	ret->level = view->header.level + view->segments.items[item].level;
	if (position == 0)
		ret->event_count = own_events_before(view, index);
	if (cursor.number == view->header.first)
		ret->event_count += events_before_chunk(cursor.history, chunk, &chunk);
	if (index == view->header.ids)
		return NULL;

	run_id id = view->content.ids[index];
	if (run_table_is_mark(runs, id)) {
		ret->kind = ENTRY_GAP;
		ret->gap = run_table_mark(runs, id);
		ret->gap_last = cursor.number;
	} else {
		read_insn(runs, id, position, ret);
	}
	return NULL;
}

static struct bkt_error *read_trailing_event(struct history *history, size_t chunk, size_t index,
					     struct mark *ret)
{
	struct view *view = NULL;

	while (index >= history_header(history, chunk)->trailing_events)
		index -= history_header(history, chunk++)->trailing_events;
	TRY(history_view(history, chunk, &view));

	*ret = damaged_chunk_mark();
	ret->kind = MARK_NOTE;
	if (!view->damaged) {
		run_id id =
			view->content.ids[view->header.ids - view->header.trailing_events + index];
		if (run_table_is_mark(history->store->runs, id))
			*ret = run_table_mark(history->store->runs, id);
	}
	return NULL;
}

struct bkt_error *cursor_event(struct cursor cursor, size_t index, struct mark *ret)
{
	struct view *view = NULL;
	size_t chunk = 0;

	TRY(cursor_locate(cursor, &chunk, &view));
	if (cursor.number == view->header.first) {
		size_t first_chunk;
		size_t earlier = events_before_chunk(cursor.history, chunk, &first_chunk);
		if (index < earlier)
			return read_trailing_event(cursor.history, first_chunk, index, ret);
		index -= earlier;
	}

	uint32_t after = view->damaged ? 0 : view_find_id(view, cursor.number);
	uint32_t count = own_events_before(view, after);
	if (index >= count)
		return error_new(BKT_ERROR_INVALID, "there is no such event");
	*ret = run_table_mark(cursor.history->store->runs,
			      view->content.ids[after - count + index]);
	return NULL;
}

void view_describe_segment(const struct view *view, const struct run_table *runs, uint32_t item,
			   struct segment *ret)
{
	*ret = (struct segment){ .number = view->header.segments_before + item };
	if (view->damaged) {
		ret->first = view->header.first + item - (item > 0);
		ret->level = view->header.level;
		ret->entry = SEGMENT_GAP;
		ret->mark = damaged_chunk_mark();
		return;
	}

	const struct view_segment *segment = &view->segments.items[item];
	const struct activation *top = view_activation(view, segment->top);
	uint32_t index = segment->index;

	ret->first = view->header.first + segment->offset;
	ret->level = view->header.level + segment->level;
	ret->entry = segment->entry;
	while (index < view->header.ids && view->offsets.items[index + 1] == segment->offset)
		index++;

	run_id id = index < view->header.ids ? view->content.ids[index] : view->header.previous;
	ret->function = run_table_function(runs, id);
	if (ret->entry == SEGMENT_GAP && run_table_is_mark(runs, id))
		ret->mark = run_table_mark(runs, id);
	else if (ret->entry == SEGMENT_HANDLER && top->kind == ACTIVATION_INTERRUPT)
		ret->mark = run_table_mark(runs, top->id);
}

/* Everything but LAST. */
static struct bkt_error *read_segment_start(struct history *history, uint64_t number,
					    struct segment *ret)
{
	struct view *view = NULL;

	history->chunk_hint = history_find_segment_chunk(history, number);
	TRY(history_view(history, history->chunk_hint, &view));
	view_describe_segment(view, history->store->runs,
			      (uint32_t)(number - view->header.segments_before), ret);
	return NULL;
}

struct bkt_error *history_segment(struct history *history, uint64_t number, struct segment *ret)
{
	TRY(history_resolve_end(history));

	const struct chunk_header *end = history_header(history, history_end_index(history));
	uint64_t last_segment = end->segments_before + end->segments;
	if (number < history_header(history, 0)->segments_before || number > last_segment)
		return error_new(BKT_ERROR_INVALID, "segment %" PRIu64 " is not in the history",
				 number);

	TRY(read_segment_start(history, number, ret));
	ret->first = MAX(ret->first, history->first);
	/* An end position with no instruction adds nothing to the range. */
	ret->last = MAX(end->first + end->insns - 1, ret->first);
	if (number < last_segment) {
		struct segment next;
		TRY(read_segment_start(history, number + 1, &next));
		ret->last = next.first - 1;
	}
	return NULL;
}

struct bkt_error *cursor_segment(struct cursor cursor, struct segment *ret)
{
	struct entry entry;

	TRY(cursor_read(cursor, &entry));
	return history_segment(cursor.history, entry.segment, ret);
}

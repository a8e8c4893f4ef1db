#include "replay/history/store/saved.h"

/* A loaded history's last chunk lies in the file, unless the file was cut short. */
static struct bkt_error *copy_saved_end(struct history *history, struct chunk *ret)
{
	struct packed_chunk packed = { 0 };

	TRY(store_read_packed(history->store, history->saved_end, false, &packed));
	ret->header = history->saved_end->header;
	ret->packed = packed;
	ret->packed.bytes = malloc(packed.size);
	if (!ret->packed.bytes)
		return error_no_memory();
	memcpy(ret->packed.bytes, packed.bytes, packed.size);
	return NULL;
}

/* How many activations are popped on the way to the next instruction. */
static uint32_t popped_at_end(const struct history *history)
{
	struct correction correction = { 0 };

	if (history->end_corrections.count)
		memcpy(&correction, history->end_corrections.items, sizeof(correction));
	return correction.popped;
}

struct bkt_error *history_pack_end(struct history *history, struct chunk *ret)
{
	*ret = (struct chunk){ .history = history };
	if (history->saved_end)
		return copy_saved_end(history, ret);
	TRY(history_resolve_end(history));

	struct chunk_content content = history_live_content(history, history_end_index(history));
	ret->header = history->end;
	if (!history->read_only) {
		uint32_t lowest = history->end.depth - popped_at_end(history);

		ret->header.kept_from = history_kept_from(
			history->end.depth, MIN(lowest, history->lowest_depth_before));
		/* With no chunk before it, there is nowhere else to find the rest. */
		if (!history_open_index(history))
			ret->header.kept_from = 0;
		content.activations += ret->header.kept_from;
	}
	return chunk_pack(&history->store->codec, &ret->header, content, &ret->packed);
}

static bool is_valid_level(int64_t level)
{
	return level > -(int64_t)MAX_SAVED_NUMBER && level < (int64_t)MAX_SAVED_NUMBER;
}

bool chunk_header_is_valid(const struct chunk_header *header)
{
	return header->first > 0 && header->first < MAX_SAVED_NUMBER &&
	       header->segments_before < header->first && is_valid_level(header->level) &&
	       is_valid_level(header->lowest_level) && header->ids <= CHUNK_IDS &&
	       header->insns <= header->ids * MAX_RUN_INSNS &&
	       header->segments <= MIN(header->ids, header->insns) &&
	       header->gaps <= header->segments && header->trailing_events <= header->ids &&
	       header->correction_words <= MAX_CORRECTION_WORDS &&
	       header->depth <= MAX_STACK_DEPTH && header->kept_from < header->depth;
}

static struct bkt_error *copy_chunk(struct history *history, const struct chunk *chunk,
				    struct chunk **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	**ret = *chunk;
	(*ret)->history = history;
	history->stored_bytes += chunk->packed.size;
	return NULL;
}

/* The open chunk of a loaded history is empty, and marks where the next chunk must begin. */
static void move_open_chunk(struct history *history, uint64_t first, uint64_t segments_before)
{
	history->open.first = first;
	history->open.segments_before = segments_before;
}

static struct bkt_error *add_finished(struct history *history, const struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;

	TRY(vector_reserve(&history->chunks, history->chunks.count + 1));
	TRY(copy_chunk(history, chunk, &history->chunks.items[history->chunks.count]));
	history->chunks.count++;
	move_open_chunk(history, header->first + header->insns,
			header->segments_before + header->segments);
	return NULL;
}

/* Stands in for the chunks before NEXT of which not even a header is left. */
static struct bkt_error *fill_hole(struct history *history, const struct chunk_header *next)
{
	const struct chunk_header *open = &history->open;
	uint64_t insns = next->first - open->first;
	uint64_t segments = next->segments_before - open->segments_before;

	if (next->first < open->first || insns > UINT32_MAX || segments > insns)
		return chunk_damaged();
	if (!insns)
		return NULL;

	struct chunk lost = {
		.header = { .first = open->first,
			    .segments_before = open->segments_before,
			    .level = next->level,
			    .lowest_level = next->level,
			    .insns = (uint32_t)insns,
			    .segments = (uint32_t)segments,
			    .ids = 1,
			    .depth = 1 },
		.damaged = true,
	};
	return add_finished(history, &lost);
}

struct bkt_error *history_restore_chunk(struct history *history, const struct chunk *chunk,
					bool is_end)
{
	const struct chunk_header *header = &chunk->header;

	if (history->saved_end || (is_end ? header->insns > 1 || header->ids > 1 : !header->ids))
		return chunk_damaged();
	if (!history->chunks.count) {
		bool follows_hole = header->first > history->first && header->segments_before;

		move_open_chunk(history, MIN(history->first, header->first),
				header->segments_before - follows_hole);
	}
	TRY(fill_hole(history, header));
	return is_end ? copy_chunk(history, chunk, &history->saved_end)
		      : add_finished(history, chunk);
}

/* The stack at the end of VIEW, as far down as VIEW has it, becomes that of the end position. */
static struct bkt_error *take_final_stack(struct history *history, const struct view *view)
{
	activation_vector *stack = &history->resolver.stack;
	size_t count = 0;

	for (activation_ref ref = view->top; ref != view->header.kept_from; count++)
		ref = view_activation_below(view, ref);
	TRY(vector_reserve(stack, count + 1));
	stack->count = count + 1;

	activation_ref ref = view->top;
	for (size_t i = stack->count; i-- > 0; ref = view_activation_below(view, ref))
		stack->items[i] = *view_activation(view, ref);

	history->end.level = view->header.level + view->level;
	history->end.lowest_level = history->end.level;
	history->end.kept_from = view->header.kept_from;
	history->end.depth = view->header.kept_from + (uint32_t)stack->count;
	history->end.previous = view->content.ids[view->header.ids - 1];
	return NULL;
}

struct bkt_error *history_finish_restoring(struct history *history)
{
	size_t count = history_open_index(history);
	struct view *view = NULL;

	if (!count && !history->saved_end)
		move_open_chunk(history, history->first, 0);
	history->first = MIN(history->first, history_end(history));
	history->read_only = true;
	history->end = history->open;
	history->end_is_resolved = true;
	if (history->saved_end) {
		history->resolver.level = history->saved_end->header.level;
		return NULL;
	}
	history->next_is_late_caller = false;
	if (!count)
		return NULL;
	TRY(history_view(history, count - 1, &view));
	return view->damaged ? NULL : take_final_stack(history, view);
}

struct bkt_error *history_verify(struct history *history, const struct observer *observer)
{
	for (size_t i = 0; i <= history_end_index(history); i++) {
		struct chunk *chunk = history_chunk(history, i);
		struct packed_chunk packed;

		if (!chunk || !chunk->file_offset)
			continue;
		TRY(store_note_damage(history->store, chunk,
				      store_read_packed(history->store, chunk, false, &packed)));
		TRY(observer_progress(observer, "Checking", i, history_end_index(history)));
	}
	return NULL;
}

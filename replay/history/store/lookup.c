/* Finding a history's chunks, and expanding them. */
#include "replay/history/store/store.h"

#include <assert.h>

struct mark damaged_chunk_mark(void)
{
	return (struct mark){
		.kind = MARK_GAP,
		.value = GAP_DAMAGED_FILE,
		.text = "this chunk cannot be read",
	};
}

struct chunk *history_chunk(const struct history *history, size_t index)
{
	if (index < history_open_index(history))
		return history->chunks.items[history->dropped_chunks + index];
	return index == history_end_index(history) ? history->saved_end : NULL;
}

const struct chunk_header *history_header(const struct history *history, size_t index)
{
	const struct chunk *chunk = history_chunk(history, index);

	if (chunk)
		return &chunk->header;
	return index == history_open_index(history) ? &history->open : &history->end;
}

size_t history_find_chunk(struct history *history, uint64_t number)
{
	size_t low = 0;
	size_t high = history_end_index(history);

	if (number >= history_end(history))
		return high;
	if (history->chunk_hint < high) {
		const struct chunk_header *header = history_header(history, history->chunk_hint);
		if (number >= header->first && number - header->first < header->insns)
			return history->chunk_hint;
	}
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (history_header(history, middle)->first <= number)
			low = middle;
		else
			high = middle;
	}
	history->chunk_hint = low;
	return low;
}

size_t history_first_chunk_for(struct history *history, uint64_t number)
{
	size_t index = history_find_chunk(history, number);

	while (index > 0 && history_header(history, index)->first >= number)
		index--;
	return index;
}

size_t history_find_segment_chunk(const struct history *history, uint64_t number)
{
	size_t low = 0;
	size_t high = history_end_index(history) + 1;

	if (history->chunk_hint < high) {
		const struct chunk_header *header = history_header(history, history->chunk_hint);
		if (number > header->segments_before &&
		    number - header->segments_before <= header->segments)
			return history->chunk_hint;
	}
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (history_header(history, middle)->segments_before < number)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static struct bkt_error *expand_finished(struct chunk *chunk, struct cached_view *cached)
{
	struct history_store *store = chunk->history->store;

	if (cached->view.offsets.count || cached->view.damaged)
		return NULL;

	struct bkt_error *error = store_unpack(store, chunk, &cached->buffer);
	if (!error)
		error = view_extend(&cached->view, store->runs, &chunk->header,
				    chunk_buffer_content(&cached->buffer));
	if (error) {
		cached->view.header = chunk->header;
		cached->view.damaged = true;
	}
	return store_note_damage(store, chunk, error);
}

struct chunk_content history_live_content(const struct history *history, size_t index)
{
	assert(index >= history_open_index(history));
	if (index == history_open_index(history))
		return (struct chunk_content){
			.ids = history->ids.items,
			.corrections = history->corrections.items,
			.activations = history->entry_stack.items,
		};
	return (struct chunk_content){
		.ids = &history->next,
		.corrections = history->end_corrections.items,
		.activations = history->resolver.stack.items,
	};
}

struct bkt_error *history_view(struct history *history, size_t index, struct view **ret)
{
	struct history_store *store = history->store;
	struct chunk *chunk = history_chunk(history, index);
	const struct chunk_header *header = history_header(history, index);

	if (header == &history->end)
		TRY(history_resolve_end(history));
	if (header == &history->open)
		TRY(history_expand_open_chunk(history));

	struct cached_view *cached = store_cached_view(store, header);
	struct bkt_error *error = chunk ? expand_finished(chunk, cached)
					: view_extend(&cached->view, store->runs, header,
						      history_live_content(history, index));
	if (error)
		store_forget_view(store, header);
	*ret = &cached->view;
	return error;
}

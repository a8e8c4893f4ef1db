#include "replay/history/query/ids.h"

#include <inttypes.h>

#include "replay/history/query/cursor_private.h"

struct bkt_error *history_read_ids(struct history *history, uint64_t number, u32_vector *ids,
				   uint64_t *first)
{
	if (number < history->first || number >= history_end(history))
		return error_new(BKT_ERROR_BAD_DATA, "the history lacks instruction %" PRIu64,
				 number);

	size_t index = history_find_chunk(history, number);
	const struct chunk_header *header = history_header(history, index);
	struct chunk_buffer buffer = { .ids = *ids };
	const run_id *found;

	struct bkt_error *error = history_chunk_ids(history, index, &buffer, &found);
	*ids = buffer.ids;
	buffer.ids = (u32_vector){ 0 };
	chunk_buffer_deinit(&buffer);
	ids->count = 0;
	if (error)
		return error;
	if (!found)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the history is damaged at instruction %" PRIu64, number);
	*first = header->first;
	if (found != ids->items)
		return vector_append(ids, found, header->ids);
	ids->count = header->ids;
	return NULL;
}

bool history_read_repeats(struct history *history, uint64_t number, uint64_t end,
			  struct repeated_ids *ret)
{
	struct history_store *store = history->store;
	struct packed_chunk packed = { 0 };

	if (number < history->first || number >= history_end(history))
		return false;

	struct chunk *chunk = history_chunk(history, history_find_chunk(history, number));
	if (!chunk || chunk->header.first != number || chunk->header.insns > end - number)
		return false;

	/* history_read_ids() will tell what is wrong. */
	struct bkt_error *error =
		store_read_packed(store, chunk, false, &packed)
			?: chunk_unpack_repeats(&store->codec, &chunk->header, packed,
						run_table_end(store->runs));
	bool is_read = !error;
	error_free(error);
	*ret = (struct repeated_ids){ &store->codec.repeats, chunk->header.ids,
				      chunk->header.insns };
	return is_read;
}

struct bkt_error *history_may_hold(struct history *history, uint64_t first, uint64_t last,
				   const u32_vector *ids, bool *ret)
{
	*ret = false;
	for (size_t index = history_first_chunk_for(history, first);
	     !*ret && index <= history_open_index(history) &&
	     history_header(history, index)->first <= last;
	     index++)
		TRY(history_chunk_may_hold(history, index, ids, ret));
	return NULL;
}

uint64_t run_table_reuses(const struct run_table *table)
{
	return table->added - run_table_end(table);
}

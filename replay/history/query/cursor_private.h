/* What the queries share. */
#ifndef BACKTRAIL_HISTORY_QUERY_CURSOR_PRIVATE_H
#define BACKTRAIL_HISTORY_QUERY_CURSOR_PRIVATE_H

#include "replay/history/query/cursor.h"
#include "replay/history/store/store.h"

/* BKT_ERROR_INVALID unless the cursor's number is kept. */
MUST_CHECK struct bkt_error *cursor_locate(struct cursor cursor, size_t *index, struct view **ret);

/* In cursor.c. Item ITEM of the segments in VIEW, but for its last number. */
void view_describe_segment(const struct view *view, const struct run_table *runs, uint32_t item,
			   struct segment *ret);

/* In search.c. Whether the chunk at INDEX can hold one of IDS, going by its filter. */
MUST_CHECK struct bkt_error *history_chunk_may_hold(struct history *history, size_t index,
						    const u32_vector *ids, bool *ret);

/* Adds each id that the filter of a finished chunk has. It adds none if that is damaged. */
MUST_CHECK struct bkt_error *history_chunk_distinct_ids(struct history *history, size_t index,
							u32_vector *ids);

/* Whether the chunk has instructions, and all of them are from FIRST to LAST. */
static inline bool chunk_lies_within(const struct chunk_header *header, uint64_t first,
				     uint64_t last)
{
	return header->insns && header->first >= first && header->first + header->insns - 1 <= last;
}

bool run_may_overlap(const struct run_table *runs, run_id id, const struct code_range *ranges,
		     size_t count);

/* In visit.c. The ids of the chunk at INDEX, which may be put in BUFFER; NULL if it is damaged. */
MUST_CHECK struct bkt_error *history_chunk_ids(struct history *history, size_t index,
					       struct chunk_buffer *buffer, const run_id **ret);

#endif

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

bool run_may_overlap(const struct run_table *runs, run_id id, const struct code_range *ranges,
		     size_t count);

/* In visit.c. The ids of the chunk at INDEX, which may be put in BUFFER; NULL if it is damaged. */
MUST_CHECK struct bkt_error *history_chunk_ids(struct history *history, size_t index,
					       struct chunk_buffer *buffer, const run_id **ret);

#endif

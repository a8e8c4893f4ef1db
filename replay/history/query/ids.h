/* A history's ids as they are stored, for those who keep something for each id and must be fast. */
#ifndef BACKTRAIL_HISTORY_QUERY_IDS_H
#define BACKTRAIL_HISTORY_QUERY_IDS_H

#include "replay/history/history.h"
#include "replay/history/store/repeats.h"

/*
 * Replaces *IDS with a stretch of them that holds instruction NUMBER, and begins at *FIRST.
 * BKT_ERROR_BAD_DATA if that is not kept, or is damaged.
 */
MUST_CHECK struct bkt_error *history_read_ids(struct history *history, uint64_t number,
					      u32_vector *ids, uint64_t *first);

struct repeated_ids {
	const struct repeats *repeats; /* Not yet checked. They last until the next query. */
	size_t count;
	uint64_t insns;
};

/* The chunk that begins at NUMBER, unexpanded. False unless there is one, and it ends by END. */
bool history_read_repeats(struct history *history, uint64_t number, uint64_t end,
			  struct repeated_ids *ret);

/* False if the chunks' filters show that none of IDS is at numbers FIRST to LAST. */
MUST_CHECK struct bkt_error *history_may_hold(struct history *history, uint64_t first,
					      uint64_t last, const u32_vector *ids, bool *ret);

/* It changes whenever an id has been given a new meaning. */
uint64_t run_table_reuses(const struct run_table *table);

#endif

/* A history as the rows of a listing: of calls as a view shows them, or of instructions. */
#ifndef BACKTRAIL_HISTORY_OVERVIEW_ROWS_H
#define BACKTRAIL_HISTORY_OVERVIEW_ROWS_H

#include "replay/history/overview/scopes.h"
#include "replay/history/query/cursor.h"

/*
 * A row of calls lasts until another is shown. LAST is the last instruction that is its own, which
 * is FIRST - 1 if it begins with an inlined call.
 */
struct row {
	uint64_t first;
	uint64_t last;
	uint32_t rank; /* How many rows before it have the same FIRST. */
	uint64_t key;  /* The same for rows that repeat each other. */

	scope_id scope; /* 0 for a gap, and for an instruction. */
	uint32_t depth; /* How many shown callers it has. */
	int64_t level;
	bool is_tail_call;
	bool is_handler;
};

struct row_source {
	struct history *history;
	struct scopes *scopes; /* NULL for a row for each instruction. */
	uint32_t max_depth;    /* 0 is no limit. */
	bool folds;
	const struct observer *observer;
};

typedef struct bkt_error *row_taker(void *context, const struct row *row);

/* The rows of instructions FIRST up to END. An error from TAKE ends the walk. */
MUST_CHECK struct bkt_error *rows_walk(const struct row_source *source, uint64_t first,
				       uint64_t end, row_taker *take, void *context);

#endif

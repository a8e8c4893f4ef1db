/* How often each function was called, and how many instructions it ran. */
#ifndef BACKTRAIL_HISTORY_TOTALS_TOTALS_H
#define BACKTRAIL_HISTORY_TOTALS_TOTALS_H

#include "replay/history/query/cursor.h"

struct function_total {
	function_id function;
	uint64_t calls; /* Entries by a call, by a tail call, or as a handler. */
	uint64_t insns; /* Its own, without those of its callees. */
};

typedef VECTOR(struct function_total) function_total_vector;

/*
 * Adds recorded numbers FIRST to LAST to TOTALS, which may hold those of other threads already.
 * It leaves them sorted, most instructions first.
 */
MUST_CHECK struct bkt_error *history_summarise(struct history *history, uint64_t first,
					       uint64_t last, const struct observer *observer,
					       function_total_vector *totals);

#endif

/* How long a loop goes on along exactly the same path. */
#ifndef BACKTRAIL_HISTORY_OVERVIEW_PERIOD_H
#define BACKTRAIL_HISTORY_OVERVIEW_PERIOD_H

#include "replay/history/query/cursor.h"

/*
 * *RET is a number, from SECOND to END, up to which the history only repeats instructions FIRST up
 * to SECOND, at the same call level. It may fall short of where the repeats end.
 */
MUST_CHECK struct bkt_error *history_repeats_until(struct history *history, uint64_t first,
						   uint64_t second, uint64_t end,
						   const struct observer *observer, uint64_t *ret);

#endif

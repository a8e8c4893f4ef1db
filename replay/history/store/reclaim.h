/* Frees the runs and marks that no history refers to any more, so that their ids are used again. */
#ifndef BACKTRAIL_HISTORY_STORE_RECLAIM_H
#define BACKTRAIL_HISTORY_STORE_RECLAIM_H

#include "replay/history/history.h"

/* Sets KEPT[ID] for each id that HISTORY refers to. KEPT has an item for every id. */
MUST_CHECK struct bkt_error *history_mark_runs(struct history *history, bool *kept);

/* Frees the others. Nothing but the histories that were marked may hold an id. */
MUST_CHECK struct bkt_error *store_sweep_runs(struct history_store *store, const bool *kept);

#endif

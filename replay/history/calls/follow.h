/* The fast way through ids that keep to the default rules. It sees every run that is recorded. */
#ifndef BACKTRAIL_HISTORY_CALLS_FOLLOW_H
#define BACKTRAIL_HISTORY_CALLS_FOLLOW_H

#include "replay/history/store/store.h"

enum {
	MAX_FOLLOWED_IDS = 4096
};

/*
 * Counts ids into the open chunk's header and follows their calls, for as long as the resolver need
 * not see them. Returns how many it took. IDS[-1] is the resolver's origin, and the stack has room
 * for COUNT more links.
 */
size_t follow_default_rules(struct history *history, const run_id *ids, size_t count);

#endif

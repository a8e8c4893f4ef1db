/* The fast path for ids that keep to the default rules. */
#ifndef BACKTRAIL_HISTORY_CALLS_FOLLOW_H
#define BACKTRAIL_HISTORY_CALLS_FOLLOW_H

#include "replay/history/calls/resolver.h"

enum {
	MAX_FOLLOWED_IDS = 4096
};

/* What some ids add to their chunk. */
struct followed_ids {
	size_t ids;
	uint32_t insns;
	uint32_t segments;
	uint32_t lowest_depth;
	int64_t lowest_level;
};

/*
 * Applies the calls and returns of IDS to the resolver's stack, up to the first id that needs a
 * decision. IDS[-1] is the resolver's origin, and the stack has room for COUNT more activations.
 */
void follow_default_rules(struct resolver *resolver, const run_id *ids, size_t count,
			  struct followed_ids *ret);

/* The ids up to LAST have moved the stack to TOP, and on the way to LOWEST. Completes FOLLOWED. */
void follow_finish(struct resolver *resolver, const struct activation *top,
		   const struct activation *lowest, run_id last, struct followed_ids *followed);

#endif

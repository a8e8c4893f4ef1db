/* The fast path for ids that keep to the default rules. It sees every run that is recorded. */
#ifndef BACKTRAIL_HISTORY_CALLS_FOLLOW_H
#define BACKTRAIL_HISTORY_CALLS_FOLLOW_H

#include "replay/history/calls/resolver.h"

enum {
	MAX_FOLLOWED_IDS = 4096
};

struct phrase_cache;

/* What some ids add to their chunk. */
struct followed {
	size_t ids;
	uint32_t insns;
	uint32_t segments;
	uint32_t lowest_depth;
	int64_t lowest_level;
};

/*
 * Applies the calls and returns of IDS to the resolver's stack, up to the first id that needs a
 * decision. IDS[-1] is the resolver's origin, and the stack has room for COUNT more activations.
 * CACHE may be NULL.
 */
struct followed follow_default_rules(struct resolver *resolver, struct phrase_cache *cache,
				     const run_id *ids, size_t count);

#endif

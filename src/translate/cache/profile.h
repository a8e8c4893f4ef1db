/*
 * Which way branches go, learnt from samples of the rings. Code is first translated in short
 * blocks, which is quick; what the samples show to be hot is translated again along its usual path.
 */
#ifndef BACKTRAIL_TRANSLATE_CACHE_PROFILE_H
#define BACKTRAIL_TRANSLATE_CACHE_PROFILE_H

#include "src/translate/cache/cache.h"

enum branch_bias {
	BIAS_UNKNOWN,
	BIAS_FALLS_THROUGH,
	BIAS_TAKEN,
};

/* WORDS come from a ring, and may be stale. Adds to HOT each block that reaches HOT_SAMPLES. */
MUST_CHECK struct bkt_error *profile_sample(struct cache *cache, const uint32_t *words,
					    size_t count, unsigned hot_samples, block_vector *hot);

enum branch_bias profile_bias(const struct cache *cache, uint64_t address);

/* Whether the conditional branch at ADDRESS seldom goes against its bias. */
bool profile_is_one_sided(const struct cache *cache, uint64_t address);

/* Where the indirect branch at ADDRESS nearly always goes, or 0. */
uint64_t profile_target(const struct cache *cache, uint64_t address);

#endif

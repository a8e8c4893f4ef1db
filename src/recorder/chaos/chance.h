/*
 * Chaos mode's random choices. Each is a hash of the seed and of what is being decided, and not the
 * next number of a sequence, so that one seed makes much the same choices however the timing
 * varies.
 */
#ifndef BACKTRAIL_RECORDER_CHAOS_CHANCE_H
#define BACKTRAIL_RECORDER_CHAOS_CHANCE_H

#include "replay/base/hash_map.h"

static inline uint64_t chance_about(uint64_t seed, uint64_t subject)
{
	return hash_bytes(&subject, sizeof(subject), seed);
}

/* Takes a number below LIMIT out of *CHANCE, which is then fit for the next choice. */
static inline uint64_t chance_below(uint64_t *chance, uint64_t limit)
{
	*chance = chance_about(*chance, limit);
	return *chance % limit;
}

static inline bool chance_one_in(uint64_t *chance, uint64_t odds)
{
	return chance_below(chance, odds) == 0;
}

/* From LEAST up to LEAST << DOUBLINGS, with every order of magnitude as likely. */
static inline uint64_t chance_magnitude(uint64_t *chance, uint64_t least, unsigned doublings)
{
	uint64_t base = least << chance_below(chance, doublings);

	return base + chance_below(chance, base);
}

#endif

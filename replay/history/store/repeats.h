/*
 * Finds where a chunk's ids repeat earlier ones. Programs loop, so a few thousand repeats cover a
 * chunk. Finding them by whole ids is several times faster than leaving it to zstd, and all later
 * work is in proportion to what is left.
 */
#ifndef BACKTRAIL_HISTORY_STORE_REPEATS_H
#define BACKTRAIL_HISTORY_STORE_REPEATS_H

#include "replay/history/run.h"

/* Take LITERALS ids as they are, then copy LENGTH ids from DISTANCE back. */
struct repeat {
	uint16_t literals;
	uint16_t length;
	uint16_t distance;
};

/* The literals that the repeats do not take come last. All zeros is empty. */
struct repeats {
	VECTOR(struct repeat) list;
	u32_vector literals;
};

void repeats_deinit(struct repeats *repeats);

/* COUNT is at most 2^16. */
MUST_CHECK struct bkt_error *repeats_find(const run_id *ids, size_t count, struct repeats *ret);

/* Whether REPEAT can come after AT of COUNT ids. */
static inline bool repeat_fits(const struct repeat *repeat, size_t at, size_t count,
			       size_t literals_left)
{
	return repeat->literals <= literals_left &&
	       (size_t)repeat->literals + repeat->length <= count - at && repeat->distance &&
	       repeat->distance <= at + repeat->literals;
}

/* Fills ITEMS from START up to END with those DISTANCE before. */
static inline void repeat_copy(uint32_t *items, size_t start, size_t end, size_t distance)
{
	/* A repeat may overlap its source; what can be copied at once then doubles. */
	for (size_t at = start, source = start - distance; at < end;) {
		size_t piece = MIN(end - at, at - source);

		memcpy(items + at, items + source, piece * sizeof(*items));
		at += piece;
	}
}

/* Whether they take no more room than COUNT literals do, as a chunk's must. */
static inline bool repeats_are_worth_it(const struct repeats *repeats, size_t count)
{
	return repeats->list.count * sizeof(struct repeat) <=
	       (count - repeats->literals.count) * sizeof(uint16_t);
}

/* False unless they make exactly COUNT ids. */
bool repeats_expand(const struct repeats *repeats, run_id *ids, size_t count);

#endif

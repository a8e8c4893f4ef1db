/* The functions and lines that only one of two runs reached. */
#ifndef BACKTRAIL_COMPARE_REACHED_H
#define BACKTRAIL_COMPARE_REACHED_H

#include "replay/compare/compared_code.h"

/* All zeros is empty. */
struct reached_runs {
	u64_vector bits; /* One for each run id. */
};

/* Adds what HISTORY ran from instruction FIRST on. */
MUST_CHECK struct bkt_error *reached_add(struct reached_runs *reached, struct history *history,
					 uint64_t first, const struct observer *observer);

/* Fills in the comparison's functions and lines. */
MUST_CHECK struct bkt_error *reached_compare(const struct compared_code sides[SIDES],
					     const struct reached_runs reached[SIDES],
					     struct comparison *comparison);

#endif

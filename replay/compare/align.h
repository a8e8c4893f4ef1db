/* Follows one thread through two runs: where they part, and where they meet again. */
#ifndef BACKTRAIL_COMPARE_ALIGN_H
#define BACKTRAIL_COMPARE_ALIGN_H

#include "replay/compare/walker.h"

enum alignment_end {
	ALIGNMENT_GOES_ON,
	ALIGNMENT_WHOLE,
	ALIGNMENT_NO_START, /* The two have no instruction in common to start from. */
	ALIGNMENT_GAP,      /* Nothing says how they correspond after a gap. */
	ALIGNMENT_CUT,      /* One history ends before its thread did. */
	ALIGNMENT_LIMIT,
};

struct alignment {
	struct walker walkers[SIDES]; /* The caller puts them at their starts. */
	uint64_t limit;               /* Of all differences in COMPARISON. */
	struct comparison *comparison;

	enum alignment_end end;
	/* For ALIGNMENT_GAP and ALIGNMENT_CUT: which side is at fault, and where. */
	size_t end_side;
	uint64_t end_number;
	uint64_t lone_handlers[SIDES]; /* Signal handlers that were passed over. */

	uint64_t common[SIDES]; /* The last instruction that both ran, or 0. */
};

/* Adds the differences to the comparison, and sets END. */
MUST_CHECK struct bkt_error *align_threads(struct alignment *alignment);

#endif

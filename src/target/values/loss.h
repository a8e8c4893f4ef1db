/* A stretch of a full recording that has no values, in the numbers that a user sees. */
#ifndef BACKTRAIL_TARGET_VALUES_LOSS_H
#define BACKTRAIL_TARGET_VALUES_LOSS_H

#include "replay/trace.h"

struct lost_range {
	uint32_t thread;
	uint64_t first; /* Instruction numbers, inclusive. */
	uint64_t last;
	char *reason;
};

typedef VECTOR(struct lost_range) lost_range_vector;

void lost_ranges_deinit(lost_range_vector *ranges);

/* Adds what each thread ran at times START up to END. It extends a range that it continues. */
MUST_CHECK struct bkt_error *lost_ranges_add(lost_range_vector *ranges, struct values *values,
					     uint64_t start, uint64_t end, const char *reason);

#endif

/* Replaying all of a full recording, to find out which of its instructions have values. */
#ifndef BACKTRAIL_TARGET_VALUES_VERIFY_H
#define BACKTRAIL_TARGET_VALUES_VERIFY_H

#include "src/target/values/loss.h"

struct verification {
	uint64_t instructions; /* Of all threads, since values began. */
	uint64_t verified;
	/* Those after the last checkpoint, whose registers and memory nothing can confirm. */
	uint64_t tail;
	size_t intervals;
	size_t lost_intervals;
	lost_range_vector lost;
};

void verification_deinit(struct verification *verification);

/* Works on all cores. It reports to the trace's observer, which may interrupt it. */
MUST_CHECK struct bkt_error *verify_values(struct trace *trace, struct verification *ret);

#endif

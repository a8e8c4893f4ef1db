/* What an instruction that computes a value makes it from, and which of that to follow. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_COMPUTATION_H
#define BACKTRAIL_TARGET_DATAFLOW_COMPUTATION_H

#include "src/target/dataflow/origin_types.h"
#include "src/target/dataflow/x86/transfer.h"

struct computation {
	enum origin_end end; /* Unless an input is followed. */
	struct origin_input inputs[MAX_ORIGIN_INPUTS];
	size_t count;
	const struct origin_input *followed; /* Or NULL. */
};

/* EXECUTION, which is AT, has computed RESULT in TO. */
MUST_CHECK struct bkt_error *computation_of(struct dataflow *dataflow, const struct instant *at,
					    const struct execution *execution, struct place to,
					    uint64_t result, struct computation *ret);

#endif

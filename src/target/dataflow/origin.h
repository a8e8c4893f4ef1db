/* Following a value backwards, through registers, memory and threads, to where it was made. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_ORIGIN_H
#define BACKTRAIL_TARGET_DATAFLOW_ORIGIN_H

#include "src/target/dataflow/origin_types.h"
#include "src/target/dataflow/writes.h"

void origin_deinit(struct origin *origin);

/*
 * Of what PLACE holds at TIME, in THREAD if it is a register. Saving and restoring a register
 * around a call or a signal handler makes no step. After an error *RET has the steps so far.
 */
MUST_CHECK struct bkt_error *dataflow_origin(struct dataflow *dataflow, uint32_t thread,
					     uint64_t time, struct place place, size_t max_steps,
					     struct origin *ret);

#endif

/* Tells the story of a recorded failure, from the symptom to the cause. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_EXPLAIN_H
#define BACKTRAIL_TARGET_EXPLAIN_EXPLAIN_H

#include "src/target/explain/story/explanation.h"
#include "src/target/target.h"

/*
 * It is about the end of the recording, and leaves the replay position alone. Where values are
 * lost, the last step says so. The trace's observer may interrupt it: *RET then has the steps so
 * far.
 */
MUST_CHECK struct bkt_error *target_explain(struct target *target, struct explanation *ret);

#endif

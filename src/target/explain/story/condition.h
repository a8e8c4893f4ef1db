/* The test by which a program decided to give up. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_CONDITION_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_CONDITION_H

#include "src/target/explain/story/story.h"

/* The instruction that set the flags for the last branch before CALL. */
MUST_CHECK struct bkt_error *condition_find(struct story *story, struct instant call,
					    struct instant *ret, bool *found);

/*
 * Tells where the values came from that were tested before CALL. It leaves out those that the
 * function had made itself, as they are plain from its source. It needs values.
 */
MUST_CHECK struct bkt_error *condition_tell(struct story *story, struct instant call,
					    const char *title, size_t most_values);

#endif

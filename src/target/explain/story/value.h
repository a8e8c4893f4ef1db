/* Telling where a bad value came from. All of these need values. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_VALUE_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_VALUE_H

#include "src/target/explain/story/suspect.h"

/* It concludes the story, unless it has to stop short of a cause. */
MUST_CHECK struct bkt_error *value_tell(struct story *story, const struct bad_value *value);

/* "in fill at a.c:8", or "by the system call read in ...", for WRITE. */
const char *value_writer_text(struct story *story, const struct write *write);

/* "0", "-3" or "0x4141414141414141". */
const char *value_text(struct story *story, uint64_t value, size_t size);

#endif

/* What a failing program printed on standard error. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_MESSAGE_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_MESSAGE_H

#include "src/target/explain/story/story.h"

/* The start of what FROM's thread printed from there on. It is empty without values. */
const char *message_after(struct story *story, struct instant from);

/* What the libraries printed since the program's own code last called them, before the failure. */
const char *message_of_failure(struct story *story);

/* The line of MESSAGE that follows the first MARKER, without outer spaces; NULL if there is none.
 */
const char *message_line_after(struct story *story, const char *message, const char *marker);

#endif

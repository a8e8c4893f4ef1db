/* In a live process, GDB steps over the handler of a signal that it passes. So must a replay. */
#ifndef BACKTRAIL_TARGET_EXECUTION_HANDLER_H
#define BACKTRAIL_TARGET_EXECUTION_HANDLER_H

#include "src/target/target.h"

/* The number at which a step from CURSOR ends: the adjacent one, or one beyond such a handler. */
MUST_CHECK struct bkt_error *step_over_handler(struct target *target, struct cursor cursor,
					       enum direction direction, uint64_t *ret);

#endif

/*
 * The stack with which a forked child began. Unwinding reads debug information, and most children
 * are never looked at, so we copy the memory, as perf does, and unwind it only on demand.
 */
#ifndef BACKTRAIL_TARGET_LIVE_INHERITED_STACK_H
#define BACKTRAIL_TARGET_LIVE_INHERITED_STACK_H

#include "replay/trace.h"
#include "src/process/process.h"

struct inherited_stack {
	struct registers registers;
	uint64_t address;
	byte_vector bytes;                     /* Until it is unwound. */
	VECTOR(struct return_address) callers; /* From then on. The innermost is first. */
};

void inherited_stack_deinit(struct inherited_stack *stack);
MUST_CHECK struct bkt_error *inherited_stack_copy(struct inherited_stack *stack, struct task *task);

/* Gives the callers, if there are any, to HISTORY, which is up to date and began at the copy. */
MUST_CHECK struct bkt_error *inherited_stack_apply(struct inherited_stack *stack,
						   struct trace *trace, struct history *history);

#endif

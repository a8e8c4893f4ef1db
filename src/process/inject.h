/* Making system calls in the traced process. */
#ifndef BACKTRAIL_PROCESS_INJECT_H
#define BACKTRAIL_PROCESS_INJECT_H

#include "src/process/process.h"

enum {
	SCRATCH_SIZE = 64
};

/* A few bytes of a task's stack, for the arguments of a call. */
struct scratch {
	uint64_t address;
	uint8_t saved[SCRATCH_SIZE];
	size_t saved_size;
};

/*
 * TASK is stopped, and not inside a system call. It keeps its registers and signal mask, but is no
 * longer in a signal stop. A call that fails gives an error with its errno. RESULT may be NULL.
 */
MUST_CHECK struct bkt_error *inject_syscall(struct task *task, const struct syscall *call,
					    uint64_t *result);

#define INJECT(task, result, number, ...)                                                          \
	inject_syscall(task, &(struct syscall){ number, { __VA_ARGS__ } }, result)

/* Whether seccomp would let inject_syscall() make CALL. UNKNOWN_ARGS is as for seccomp_allows(). */
bool inject_is_allowed(struct task *task, const struct syscall *call, unsigned unknown_args);

void scratch_borrow(struct scratch *scratch, struct task *task);
void scratch_return(const struct scratch *scratch, struct task *task);

#endif

/* How the kernel deals with interrupted system calls, on any architecture. */
#ifndef BACKTRAIL_PROCESS_RESTART_H
#define BACKTRAIL_PROCESS_RESTART_H

#include <stdbool.h>

/* The kernel's own error numbers, which ask for a restart. */
enum {
	ERESTARTSYS = 512,
	ERESTARTNOHAND = 514,
	ERESTART_RESTARTBLOCK = 516,
};

bool syscall_asks_restart(long result);

/* These have done nothing when they fail with EINTR, so they can be made again. */
bool syscall_fails_after_any_stop(long number);

#endif

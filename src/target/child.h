/*
 * A child of ours that is not traced, such as GDB. The target collects the wait statuses of all our
 * children, so a front end cannot call waitpid() itself.
 */
#ifndef BACKTRAIL_TARGET_CHILD_H
#define BACKTRAIL_TARGET_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

#include "replay/base/error.h"

/* ARGV[0] is a path. PREPARE runs in the child before exec. It gets SIGTERM when we end. */
MUST_CHECK struct bkt_error *child_start(char *const *argv, void (*prepare)(void), pid_t *ret);

/* If it has, *STATUS is its wait status. */
bool child_has_ended(pid_t pid, int *status);

/* Sleeps until some child may have ended, or a signal handler of ours has run. */
void child_await_change(void);

#endif

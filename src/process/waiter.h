/*
 * Collects wait statuses for every process that we trace. The kernel gives them out in one stream,
 * so those that nobody has asked for yet are kept here. For the thread that uses ptrace only.
 */
#ifndef BACKTRAIL_PROCESS_WAITER_H
#define BACKTRAIL_PROCESS_WAITER_H

#include <stdbool.h>
#include <sys/types.h>

#include "replay/base/error.h"

struct wait_status {
	pid_t tid;
	int status;
};

/* The PTRACE_EVENT in a status, or 0. */
static inline int wait_event(int status)
{
	const int shift = 16;

	return status >> shift;
}

typedef bool waiter_filter(void *context, struct wait_status status);

/* Takes SIGCHLD over. It may be called again. */
MUST_CHECK struct bkt_error *waiter_init(void);

/* In a child of ours: puts SIGCHLD back as we found it. */
void waiter_restore_in_child(void);

/* Readable when there may be a new status. */
int waiter_fd(void);

/* The oldest status that WANTED accepts. False if there is none, or with BLOCK, can be none. */
bool waiter_take(waiter_filter *wanted, void *context, bool block, struct wait_status *ret);

/* Waits for the next status of TID. */
bool waiter_take_tid(pid_t tid, int *status);

/* Makes a status available again. */
void waiter_put_back(struct wait_status status);

#endif

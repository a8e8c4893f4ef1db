/*
 * Collects wait statuses for every process that we trace. The kernel gives them out in one stream,
 * so those that nobody has asked for yet are kept here. For the thread that uses ptrace only.
 */
#ifndef BACKTRAIL_PROCESS_WAITER_H
#define BACKTRAIL_PROCESS_WAITER_H

#include <stdbool.h>
#include <stdint.h>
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

/* The tasks that we trace. Children of other kinds need not be added. */
MUST_CHECK struct bkt_error *waiter_add_task(pid_t tid);
void waiter_remove_task(pid_t tid);

/* TID is likely to stop soon. */
void waiter_expect(pid_t tid);

/*
 * Once waiter_take() has found nothing, there may be a new status when this descriptor is readable,
 * or at that time, which is INT64_MAX for never.
 */
int waiter_fd(void);
int64_t waiter_deadline_ns(void);

/* Before a sleep: polls for a moment, if that has lately paid. True if a status has come. */
bool waiter_poll(void);

/* Sleeps until waiter_take() may find what it did not before the last such sleep. */
void waiter_await_change(void);

/* The oldest status that WANTED accepts. False if there is none, or with BLOCK, can be none. */
bool waiter_take(waiter_filter *wanted, void *context, bool block, struct wait_status *ret);

/* Waits for the next status of TID. */
bool waiter_take_tid(pid_t tid, int *status);

/* Makes a status available again. */
void waiter_put_back(struct wait_status status);

#endif

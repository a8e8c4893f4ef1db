/*
 * A signal costs a traced thread several stops, so a fast timer could bring the next one before the
 * thread has run at all. In such a storm we keep those signals blocked for a short slice after each
 * handler. They stay pending meanwhile, and merge as they do on a slow machine. The thread then
 * stops at each system call, so that no call sees the mask that we have changed.
 */
#ifndef BACKTRAIL_TARGET_LIVE_THROTTLE_H
#define BACKTRAIL_TARGET_LIVE_THROTTLE_H

#include "src/process/process.h"

/* All zeros is a thread that has had no signal. */
struct throttle {
	int64_t delivered_ns;
	uint64_t interrupted_pc;
	unsigned streak; /* Signals in a row that have left it no time. */
	uint64_t streak_signals;

	uint64_t signals; /* To be held back in this slice; 0 outside a slice. */
	int64_t slice_end_ns;
	bool is_lifted;        /* The signals are let through, for a call or a handler. */
	bool watches_syscalls; /* It runs freely, but for the stops that the throttle needs. */
	long syscall;
};

/* TASK is about to be given the signal in INFO. */
void throttle_note_signal(struct throttle *throttle, struct task *task, const siginfo_t *info);

/* Before TASK runs or steps: holds the signals back, or lets them through if the slice is over. */
void throttle_apply(struct throttle *throttle, struct task *task);

/* At each system-call stop of TASK. */
void throttle_note_syscall(struct throttle *throttle, struct task *task);

/* When a running TASK must be stopped for its signals' sake; INT64_MAX if never. */
int64_t throttle_deadline_ns(const struct throttle *throttle, const struct task *task);

#endif

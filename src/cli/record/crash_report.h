/* What `backtrail record` says after a fatal signal. */
#ifndef BACKTRAIL_CLI_RECORD_CRASH_REPORT_H
#define BACKTRAIL_CLI_RECORD_CRASH_REPORT_H

#include "src/target/state/stack.h"

struct crash {
	const char *program;
	int signal;
	const char *path; /* Of the recording, or NULL. */
	/* Unwound as the signal arrived, for callers older than the history. It may be empty. */
	struct stack stack;
	uint32_t stack_thread;
};

/* THREAD is stopped with a signal that is about to kill the process. */
MUST_CHECK struct bkt_error *crash_note_stack(struct crash *crash, struct target *target,
					      uint32_t thread);

/* To standard error, once the process is gone. */
MUST_CHECK struct bkt_error *crash_report(const struct crash *crash, struct target *target);

/* To standard error: the stack of each thread of a stopped process. */
MUST_CHECK struct bkt_error *report_all_stacks(struct target *target);

#endif

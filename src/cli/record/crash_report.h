/* What `backtrail record` says about a process that has failed. */
#ifndef BACKTRAIL_CLI_RECORD_CRASH_REPORT_H
#define BACKTRAIL_CLI_RECORD_CRASH_REPORT_H

#include "src/target/moments/moment.h"

struct crash {
	const char *program;
	int signal;                   /* That killed it, or 0. */
	int status;                   /* Negative unless it exited. */
	const char *path;             /* Of the recording, or NULL. */
	const struct moment *moment;  /* To start from; NULL for the end. */
	const struct moment *earlier; /* A panic that may have led to MOMENT, or NULL. */
};

/* To standard error, once the process is gone. */
MUST_CHECK struct bkt_error *crash_report(const struct crash *crash, struct target *target);

/* To standard error: the stack of each thread of a stopped process. */
MUST_CHECK struct bkt_error *report_all_stacks(struct target *target);

#endif

/* What `backtrail record` says after a fatal signal. */
#ifndef BACKTRAIL_CLI_CRASH_REPORT_H
#define BACKTRAIL_CLI_CRASH_REPORT_H

#include "src/target/target.h"

/* To standard error. TARGET's process was killed by SIGNAL. PATH is its recording, or NULL. */
MUST_CHECK struct bkt_error *crash_report(struct target *target, const char *program, int signal,
					  const char *path);

#endif

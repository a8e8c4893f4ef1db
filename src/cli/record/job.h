/* Running a program for `backtrail record`: as the shell's job, with nobody at a prompt. */
#ifndef BACKTRAIL_CLI_RECORD_JOB_H
#define BACKTRAIL_CLI_RECORD_JOB_H

#include <sys/types.h>

#include "replay/base/vector.h"
#include "src/cli/base/output.h"
#include "src/source/settings.h"

struct record_request {
	const char *path;
	const char *source;
	bool keeps_all;
	bool records_values;
	struct chaos_settings chaos;
	enum cpu_level cpu_level;
	uint64_t last;
	bool only_on_crash;
	bool only_on_failure;
	bool follows_children;
	VECTOR(const char *) patterns; /* Of the programs to record; none for all. */
	VECTOR(const char *) freeze_locations;
	uint64_t timeout_seconds; /* Or 0. */
	pid_t pid;                /* To attach to, or 0 to run PROGRAM. */
	char **program;
};

/* Fails only if recording cannot begin. *STATUS is what backtrail is to exit with. */
MUST_CHECK struct bkt_error *job_record(const struct record_request *request, struct output *output,
					int *status);

#endif

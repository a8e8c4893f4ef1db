/* Starting a program under our control. */
#ifndef BACKTRAIL_PROCESS_LAUNCH_H
#define BACKTRAIL_PROCESS_LAUNCH_H

#include <stdbool.h>
#include <sys/types.h>

#include "replay/base/error.h"

struct launch_options {
	char *const *argv;
	char *const *envp;     /* NULL for our own. */
	const char *program;   /* NULL to look argv[0] up as the shell does. */
	const char *directory; /* NULL for our own. */
	bool fixed_addresses;  /* Turns address randomisation off. */
	bool own_process_group;
	/* Runs in the child just before exec, to redirect files, say. Returns 0 or an errno. */
	int (*prepare)(void *context);
	void *context;
};

/*
 * Finds NAME as the shell does, and checks that it is a program that we can trace. The caller frees
 * *RET. The error's errnum is ENOENT if there is no such file.
 */
MUST_CHECK struct bkt_error *launch_find_program(const char *name, char **ret);

/* Leaves the new process seized. The first thing that it reports is its successful exec. */
MUST_CHECK struct bkt_error *launch(const struct launch_options *options, pid_t *ret);

#endif

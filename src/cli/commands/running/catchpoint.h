/* catch and tcatch, and which process is followed after a fork. */
#ifndef BACKTRAIL_CLI_COMMANDS_RUNNING_CATCHPOINT_H
#define BACKTRAIL_CLI_COMMANDS_RUNNING_CATCHPOINT_H

#include "src/cli/prompt/session.h"
#include "src/target/move/move_types.h"

extern const struct command catchpoint_commands[];

/* "Catchpoint 1 (forked process 42), ". */
void print_catchpoint_hit(struct session *session, const struct move_result *result);

/* For the last column of `info breakpoints`. */
void print_caught_event(struct output *output, const struct breakpoint *catchpoint);

#endif

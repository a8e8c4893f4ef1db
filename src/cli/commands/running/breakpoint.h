/* Setting, changing and listing breakpoints. */
#ifndef BACKTRAIL_CLI_COMMANDS_RUNNING_BREAKPOINT_H
#define BACKTRAIL_CLI_COMMANDS_RUNNING_BREAKPOINT_H

#include "src/cli/prompt/session.h"

extern const struct command breakpoint_commands[];

MUST_CHECK struct bkt_error *set_breakpoint(struct session *session, const char *text,
					    bool temporary);
void print_ignore_count(struct session *session, const struct breakpoint *breakpoint);

#endif

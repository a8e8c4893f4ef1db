/* watch, rwatch and awatch, on an address or a global variable. */
#ifndef BACKTRAIL_CLI_COMMANDS_RUNNING_WATCHPOINT_H
#define BACKTRAIL_CLI_COMMANDS_RUNNING_WATCHPOINT_H

#include "src/cli/prompt/session.h"

extern const struct command watchpoint_commands[];

/* From "Hardware watchpoint 2: total" to the values. */
void print_watchpoint_hit(struct session *session, const struct breakpoint_hit *hit);

/* For the column of `info breakpoints`. */
const char *breakpoint_type_name(enum breakpoint_kind kind);

#endif

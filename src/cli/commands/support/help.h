/* help, from the table of commands. */
#ifndef BACKTRAIL_CLI_COMMANDS_SUPPORT_HELP_H
#define BACKTRAIL_CLI_COMMANDS_SUPPORT_HELP_H

#include "src/cli/prompt/command.h"

extern const struct command help_commands[];

/* Lists the commands that begin with PREFIX; for `show`, runs them. */
MUST_CHECK struct bkt_error *help_with_prefix(struct session *session, const char *prefix);

#endif

/* `skip` and `info skip`. */
#ifndef BACKTRAIL_CLI_COMMANDS_SUPPORT_SKIP_H
#define BACKTRAIL_CLI_COMMANDS_SUPPORT_SKIP_H

#include "src/cli/prompt/command.h"

extern const struct command skip_commands[];

#endif

/* Commands for scripts: source and echo. */
#ifndef BACKTRAIL_CLI_COMMANDS_SUPPORT_SCRIPT_H
#define BACKTRAIL_CLI_COMMANDS_SUPPORT_SCRIPT_H

#include "src/cli/prompt/command.h"

extern const struct command script_commands[];

#endif

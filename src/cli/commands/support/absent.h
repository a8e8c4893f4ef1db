/* GDB's commands that we lack. Each says what to use in its place. */
#ifndef BACKTRAIL_CLI_COMMANDS_SUPPORT_ABSENT_H
#define BACKTRAIL_CLI_COMMANDS_SUPPORT_ABSENT_H

#include "src/cli/prompt/command.h"

extern const struct command absent_commands[];

#endif

/* What happens to the program's signals. */
#ifndef BACKTRAIL_CLI_COMMANDS_RUNNING_SIGNAL_H
#define BACKTRAIL_CLI_COMMANDS_RUNNING_SIGNAL_H

#include "src/cli/prompt/command.h"

extern const struct command signal_commands[];

#endif

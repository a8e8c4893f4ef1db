/* Questions about a whole history: when some code ran, and which functions ran most. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_FIND_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_FIND_H

#include "src/cli/prompt/command.h"

extern const struct command find_commands[];

#endif

/* Places in a history to come back to. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_BOOKMARK_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_BOOKMARK_H

#include "src/cli/prompt/command.h"

extern const struct command bookmark_commands[];

#endif

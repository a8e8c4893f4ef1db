/* The order in which the threads of a full recording ran. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_TURNS_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_TURNS_H

#include "src/cli/prompt/session.h"

extern const struct command turn_commands[];

#endif

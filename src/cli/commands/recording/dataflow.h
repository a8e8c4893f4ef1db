/* `record origin`, `record writes` and `record last`. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_DATAFLOW_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_DATAFLOW_H

#include "src/cli/prompt/command.h"

extern const struct command dataflow_commands[];

#endif

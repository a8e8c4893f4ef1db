/* Memory and registers. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_DATA_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_DATA_H

#include "src/cli/prompt/command.h"

extern const struct command data_commands[];

#endif

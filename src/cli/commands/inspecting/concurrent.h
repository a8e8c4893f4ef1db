/* `record threads`. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_CONCURRENT_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_CONCURRENT_H

#include "src/cli/prompt/command.h"

extern const struct command concurrent_commands[];

#endif

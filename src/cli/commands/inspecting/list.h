/* Source text. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_LIST_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_LIST_H

#include "src/cli/prompt/command.h"

extern const struct command list_commands[];

#endif

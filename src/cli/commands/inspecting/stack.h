/* Backtraces, and choosing a frame. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_STACK_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_STACK_H

#include "src/cli/prompt/command.h"

extern const struct command stack_commands[];

#endif

/* Listing and choosing threads. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_THREAD_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_THREAD_H

#include "src/cli/prompt/command.h"

extern const struct command thread_commands[];

#endif

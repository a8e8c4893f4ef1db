/* What lies at an address, and where a line or a library lies. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_SYMBOL_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_SYMBOL_H

#include "src/cli/prompt/command.h"

extern const struct command symbol_commands[];

#endif

/* Saying where the program's files and sources are. */
#ifndef BACKTRAIL_CLI_COMMANDS_SUPPORT_FILES_H
#define BACKTRAIL_CLI_COMMANDS_SUPPORT_FILES_H

#include "src/cli/prompt/command.h"

extern const struct command file_commands[];

#endif

/* `record syscall-history` and `record find-output`. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_SYSCALL_HISTORY_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_SYSCALL_HISTORY_H

#include "src/cli/prompt/command.h"

extern const struct command syscall_history_commands[];

#endif

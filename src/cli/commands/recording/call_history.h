/* record function-call-history */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_HISTORY_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_HISTORY_H

#include "src/cli/prompt/session.h"

extern const struct command call_history_commands[];

#endif

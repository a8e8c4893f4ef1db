/* record function-call-history */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_HISTORY_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_HISTORY_H

#include "src/cli/prompt/session.h"

extern const struct command call_history_commands[];

/* Whether FUNCTION is the program's own: not in a library, and not a stub that leads to one. */
bool is_own_function(const struct trace *trace, function_id function);

#endif

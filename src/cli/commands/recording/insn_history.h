/* record instruction-history */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_INSN_HISTORY_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_INSN_HISTORY_H

#include "src/cli/prompt/session.h"

extern const struct command insn_history_commands[];

/* Rows of the instruction history, from FIRST up to END. */
MUST_CHECK struct bkt_error *print_recorded_insns(struct session *session, struct cursor first,
						  uint64_t end);

#endif

/* Disassembling memory. */
#ifndef BACKTRAIL_CLI_COMMANDS_INSPECTING_CODE_H
#define BACKTRAIL_CLI_COMMANDS_INSPECTING_CODE_H

#include "src/cli/prompt/print.h"

extern const struct command code_commands[];

/* Disassembles at *ADDRESS, with "=>" if that is the PC, and moves to the next known code. */
MUST_CHECK struct bkt_error *print_insn_at(struct session *session, struct insn_layout layout,
					   uint64_t *address);

MUST_CHECK struct bkt_error *unreadable_memory(uint64_t address);

#endif

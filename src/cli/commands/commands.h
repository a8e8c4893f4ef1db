/* The commands of each file here. A new file also gets a row in session.c. */
#ifndef BACKTRAIL_CLI_COMMANDS_COMMANDS_H
#define BACKTRAIL_CLI_COMMANDS_COMMANDS_H

#include "src/cli/prompt/print.h"
#include "src/target/move.h"

extern const struct command absent_commands[];
extern const struct command breakpoint_commands[];
extern const struct command call_history_commands[];
extern const struct command code_commands[];
extern const struct command data_commands[];
extern const struct command find_commands[];
extern const struct command help_commands[];
extern const struct command insn_history_commands[];
extern const struct command list_commands[];
extern const struct command move_commands[];
extern const struct command process_commands[];
extern const struct command record_commands[];
extern const struct command signal_commands[];
extern const struct command stack_commands[];
extern const struct command support_commands[];
extern const struct command symbol_commands[];
extern const struct command thread_commands[];

/* Those that depend on the table of sources. */
MUST_CHECK struct bkt_error *add_source_commands(struct command_table *table);
MUST_CHECK struct bkt_error *add_setting_commands(struct command_table *table);

/* What one file does for another. */

/* Lists the commands that begin with PREFIX; for `show`, runs them. */
MUST_CHECK struct bkt_error *help_with_prefix(struct session *session, const char *prefix);

MUST_CHECK struct bkt_error *set_breakpoint(struct session *session, const char *text,
					    bool temporary);
void print_ignore_count(struct session *session, const struct breakpoint *breakpoint);

/* Moves, and says where and why the move ended. */
MUST_CHECK struct bkt_error *move_and_report(struct session *session, struct move move);

MUST_CHECK struct bkt_error *attach_to_process(struct session *session, pid_t pid);

/* "[Inferior 1 (process PID) WHAT]". */
void print_process_event(struct session *session, const char *what);

/* Disassembles at *ADDRESS, with "=>" if that is the PC, and moves to the next code that is known.
 */
MUST_CHECK struct bkt_error *print_insn_at(struct session *session, struct insn_layout layout,
					   uint64_t *address);

/* Rows of the instruction history, from FIRST up to END. */
MUST_CHECK struct bkt_error *print_recorded_insns(struct session *session, struct cursor first,
						  uint64_t end);

MUST_CHECK struct bkt_error *unreadable_memory(uint64_t address);

/* Whether FUNCTION is the program's own: not in a library, and not a stub that leads to one. */
bool is_own_function(const struct trace *trace, function_id function);

#endif

/* The call history with skips, inlined calls or folding. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_OVERVIEW_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_OVERVIEW_H

#include "src/cli/prompt/arguments.h"

/* Whether /u shows a function: it is in no shared library, and is no PLT entry. */
bool is_own_function(const struct trace *trace, function_id id);

/* Whether MODIFIERS or the session's settings ask for more than a row for each segment. */
bool needs_call_overview(const struct session *session, struct modifiers modifiers);

MUST_CHECK struct bkt_error *list_call_overview(struct session *session, struct modifiers modifiers,
						const char *range);

/* For reports: the last COUNT rows before instruction END, with their lines. */
MUST_CHECK struct bkt_error *print_calls_before(struct session *session, uint64_t end,
						uint64_t count);

/* Tells a person at a terminal, once, why rows are missing although they have not asked for that.
 */
void mention_skipped_system(struct session *session);

#endif

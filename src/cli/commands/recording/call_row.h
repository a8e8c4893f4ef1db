/* One row of the call history, as it is printed. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_ROW_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_CALL_ROW_H

#include "replay/history/overview/scopes.h"
#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/arguments.h"

struct call_row {
	struct segment
		segment; /* The first of the row, but with the row's range of instructions. */
	int64_t indent;  /* In levels. */
	const char *name;
	const char *remark;
	struct scopes *scopes; /* NULL unless inlined calls have rows of their own. */
	scope_id scope;
};

MUST_CHECK struct bkt_error *print_call_row(const struct pager *pager, struct modifiers modifiers,
					    const struct call_row *row);

#endif

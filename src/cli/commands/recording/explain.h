/* `explain`, and the printing that `backtrail explain` and `backtrail record` share with it. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_EXPLAIN_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_EXPLAIN_H

#include "src/cli/prompt/command.h"
#include "src/cli/prompt/source_text.h"
#include "src/target/explain/explain.h"

extern const struct command explain_commands[];

void print_explanation(struct output *output, struct source_cache *sources,
		       const struct target *target, const struct explanation *explanation);

#endif

/* Starting, describing, saving and stopping a recording, and going to a place in it. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_RECORD_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_RECORD_H

#include "src/cli/prompt/command.h"

extern const struct command record_commands[];

/* "record btrace NAME" for each source of trace. */
MUST_CHECK struct bkt_error *add_source_commands(struct command_table *table);

#endif

/* All the commands of the prompt. A new file of commands gets a row in table.c. */
#ifndef BACKTRAIL_CLI_COMMANDS_TABLE_H
#define BACKTRAIL_CLI_COMMANDS_TABLE_H

#include "src/cli/prompt/command.h"

/* For session_create(). */
MUST_CHECK struct bkt_error *add_all_commands(struct command_table *table);

#endif

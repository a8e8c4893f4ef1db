/* set and show. A new setting is a row in the table. */
#ifndef BACKTRAIL_CLI_COMMANDS_SUPPORT_SETTINGS_H
#define BACKTRAIL_CLI_COMMANDS_SUPPORT_SETTINGS_H

#include "src/cli/prompt/command.h"

MUST_CHECK struct bkt_error *add_setting_commands(struct command_table *table);

#endif

/* Continuing and stepping, in both directions. */
#ifndef BACKTRAIL_CLI_COMMANDS_RUNNING_MOVE_H
#define BACKTRAIL_CLI_COMMANDS_RUNNING_MOVE_H

#include "src/cli/prompt/session.h"
#include "src/target/move/move.h"

extern const struct command move_commands[];

/* Moves, and says where and why the move ended. */
MUST_CHECK struct bkt_error *move_and_report(struct session *session, struct move move);

#endif

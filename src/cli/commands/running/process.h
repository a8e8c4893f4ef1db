/* Starting, joining and leaving a process. */
#ifndef BACKTRAIL_CLI_COMMANDS_RUNNING_PROCESS_H
#define BACKTRAIL_CLI_COMMANDS_RUNNING_PROCESS_H

#include "src/cli/prompt/session.h"

extern const struct command process_commands[];

MUST_CHECK struct bkt_error *attach_to_process(struct session *session, pid_t pid);

#endif

/* Reading commands from standard input: with line editing, history and completion on a terminal. */
#ifndef BACKTRAIL_CLI_PROMPT_PROMPT_H
#define BACKTRAIL_CLI_PROMPT_PROMPT_H

#include "src/cli/prompt/session.h"

/* Lets SESSION ask questions, if there is a terminal. There is one prompt in a process. */
void prompt_init(struct session *session);

/* Runs commands until `quit`, the end of the input, or a signal that asks us to end. */
void prompt_run(struct session *session);

#endif

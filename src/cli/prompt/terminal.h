/* Sharing a terminal with the program: it has the foreground, and its own modes, while it runs. */
#ifndef BACKTRAIL_CLI_PROMPT_TERMINAL_H
#define BACKTRAIL_CLI_PROMPT_TERMINAL_H

#include <stdbool.h>
#include <sys/types.h>
#include <termios.h>

/* All zeros is ready for use. */
struct terminal {
	bool is_lent;
	pid_t borrower; /* The process that THEIR_MODES and THEIR_GROUP belong to. */
	pid_t their_group;
	struct termios their_modes;
	struct termios our_modes;
};

/* Both do nothing unless standard input is a terminal whose foreground is ours to give. */
void terminal_lend(struct terminal *terminal, pid_t pid);
void terminal_take_back(struct terminal *terminal);

#endif

#include "src/cli/prompt/terminal.h"

#include <signal.h>
#include <unistd.h>

/* From the background, either call would stop us with SIGTTOU. */
static bool hand_over(pid_t group, const struct termios *modes)
{
	sigset_t blocked;
	sigset_t original;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &blocked, &original);

	bool done = tcsetpgrp(STDIN_FILENO, group) == 0;
	if (done)
		tcsetattr(STDIN_FILENO, TCSANOW, modes);
	pthread_sigmask(SIG_SETMASK, &original, NULL);
	return done;
}

void terminal_lend(struct terminal *terminal, pid_t pid)
{
	if (terminal->is_lent || tcgetpgrp(STDIN_FILENO) != getpgrp() ||
	    tcgetattr(STDIN_FILENO, &terminal->our_modes) < 0)
		return;

	if (terminal->borrower != pid) {
		terminal->borrower = pid;
		terminal->their_group = getpgid(pid);
		terminal->their_modes = terminal->our_modes;
	}
	terminal->is_lent = hand_over(terminal->their_group, &terminal->their_modes) ||
			    hand_over(getpgid(pid), &terminal->their_modes);
}

void terminal_take_back(struct terminal *terminal)
{
	if (!terminal->is_lent)
		return;
	terminal->is_lent = false;
	terminal->their_group = tcgetpgrp(STDIN_FILENO);
	tcgetattr(STDIN_FILENO, &terminal->their_modes);
	hand_over(getpgrp(), &terminal->our_modes);
}

#include "src/target/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replay/base/util.h"

enum {
	SIGNAL_STATUS_BASE = 128
};

static const int forwarded_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

static _Noreturn void forward_signals_to(pid_t child, const sigset_t *signals)
{
	/* An inherited handler would swallow it. Dying instead makes the child detach. */
	signal(SIGPIPE, SIG_DFL);
	for (;;) {
		siginfo_t info;
		int status;

		if (sigwaitinfo(signals, &info) < 0)
			continue;
		if (info.si_signo != SIGCHLD) {
			/* What the terminal sends reaches the child by itself. */
			if (info.si_code != SI_KERNEL)
				kill(child, info.si_signo);
		} else if (waitpid(child, &status, WNOHANG) == child) {
			_exit(WIFEXITED(status) ? WEXITSTATUS(status)
						: SIGNAL_STATUS_BASE + WTERMSIG(status));
		}
	}
}

static void raise_hangup(int signal)
{
	int saved_errno = errno;

	kill(getpid(), SIGHUP);
	errno = saved_errno;
}

/* Dying at once would leave breakpoints in the process. SIGHUP makes every front end detach. */
static void turn_fatal_signals_into_hangup(void)
{
	static const int fatal[] = { SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,   SIGVTALRM,
				     SIGPROF, SIGXCPU, SIGIO,   SIGSTKFLT, SIGPWR };
	struct sigaction old_action;

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++) {
		if (sigaction(fatal[i], NULL, &old_action) == 0 && old_action.sa_handler == SIG_DFL)
			sigaction(fatal[i], &(struct sigaction){ .sa_handler = raise_hangup },
				  NULL);
	}
}

struct bkt_error *watchdog_start(void)
{
	sigset_t signals;
	sigset_t old_mask;
	struct sigaction old_action;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		sigaddset(&signals, forwarded_signals[i]);
	sigprocmask(SIG_BLOCK, &signals, &old_mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &old_action);

	pid_t parent = getpid();
	fflush(NULL);
	pid_t child = fork();
	if (child > 0)
		forward_signals_to(child, &signals);

	int fork_errno = errno;
	sigaction(SIGCHLD, &old_action, NULL);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	if (child < 0)
		return error_system(fork_errno, "cannot fork");

	turn_fatal_signals_into_hangup();
	prctl(PR_SET_PDEATHSIG, SIGHUP);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	return NULL;
}

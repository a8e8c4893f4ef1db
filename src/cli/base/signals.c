#include "src/cli/base/signals.h"

#include <errno.h>
#include <stddef.h>
#include <sys/eventfd.h>

static struct {
	volatile sig_atomic_t pending;
	siginfo_t sender;
	bool caught;
	struct sigaction original;
} signals[NSIG];

static int wake_fd = -1;

static void take_note(int signal, siginfo_t *sender, void *context)
{
	int saved_errno = errno;

	/* As in the kernel. Whoever suspended us has gone on, and would never wake us. */
	if (signal == SIGCONT)
		signals[SIGTSTP].pending = false;
	signals[signal].sender = *sender;
	signals[signal].pending = true;
	eventfd_write(wake_fd, 1);
	errno = saved_errno;
}

void signals_catch(int signal)
{
	struct sigaction action = { .sa_sigaction = take_note, .sa_flags = SA_SIGINFO };

	if (signals[signal].caught)
		return;
	/* These do not stop our work, so system calls are restarted after them. */
	if (signal == SIGWINCH || signal == SIGTSTP || signal == SIGCONT)
		action.sa_flags |= SA_RESTART;
	if (wake_fd < 0)
		wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	signals[signal].caught = sigaction(signal, &action, &signals[signal].original) == 0;
}

bool signals_take(int signal, siginfo_t *sender)
{
	if (!signals[signal].pending)
		return false;
	signals[signal].pending = false;
	if (sender)
		*sender = signals[signal].sender;
	return true;
}

bool signals_interrupted(void)
{
	return signals[SIGINT].pending || signals_ending();
}

int signals_ending(void)
{
	if (signals[SIGHUP].pending)
		return SIGHUP;
	return signals[SIGTERM].pending ? SIGTERM : 0;
}

int signals_fd(void)
{
	return wake_fd;
}

void signals_drain(void)
{
	eventfd_t count;

	eventfd_read(wake_fd, &count);
}

void signals_raise_uncaught(int signal)
{
	struct sigaction ours;

	sigaction(signal, &signals[signal].original, &ours);
	raise(signal);
	sigaction(signal, &ours, NULL);
}

void signals_restore(void)
{
	for (int signal = 1; signal < NSIG; signal++) {
		if (signals[signal].caught)
			sigaction(signal, &signals[signal].original, NULL);
	}
}

#include "replay/base/helper_thread.h"

#include <sched.h>
#include <signal.h>

int helper_thread_create(pthread_t *ret, const pthread_attr_t *attributes, void *(*run)(void *),
			 void *argument)
{
	sigset_t blocked;
	sigset_t old;

	/* Were a fault blocked, it would end us without running a handler. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGILL);
	sigdelset(&blocked, SIGFPE);

	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	int failure = pthread_create(ret, attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return failure;
}

size_t usable_cores(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

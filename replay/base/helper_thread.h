/* The signal mask of the threads that help the main one. */
#ifndef BACKTRAIL_BASE_HELPER_THREAD_H
#define BACKTRAIL_BASE_HELPER_THREAD_H

#include <signal.h>

/* All signals but faults: were one of those blocked, it would end us without running a handler. */
static inline void helper_thread_mask(sigset_t *ret)
{
	sigfillset(ret);
	sigdelset(ret, SIGSEGV);
	sigdelset(ret, SIGBUS);
	sigdelset(ret, SIGILL);
	sigdelset(ret, SIGFPE);
}

#endif

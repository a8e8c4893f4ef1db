/* Real-time signals keep their order and values, even if the tracer makes calls in between. */
#include "check.h"

#include <pthread.h>

#define COUNT 3

static volatile int received;

static void on_signal(int signal, siginfo_t *info, void *context)
{
	CHECK(info->si_code == SI_QUEUE && info->si_value.sival_int == received++);
}

int main(void)
{
	sigset_t set;

	/* After a step, this has to be set again by a call in the program. */
	signal(SIGTRAP, SIG_IGN);
	handle(SIGRTMIN, on_signal, 0);
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	for (int i = 0; i < COUNT; i++)
		pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ .sival_int = i });
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	CHECK(received == COUNT);
	return 0;
}

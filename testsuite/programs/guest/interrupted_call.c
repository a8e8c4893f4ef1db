/* A system call that a handler interrupts restarts, or fails, as the handler's flags say. */
#include "check.h"

#include <sys/time.h>

static int ends[2];
static volatile int ticks;

static void count(int signal, siginfo_t *info, void *context)
{
	ticks++;
}

static void feed(int signal, siginfo_t *info, void *context)
{
	if (++ticks == 3)
		CHECK(write(ends[1], "x", 1) == 1);
}

int main(void)
{
	struct itimerval often = { { 0, 40000 }, { 0, 40000 } };
	char byte;

	CHECK(pipe(ends) == 0);
	handle(SIGALRM, feed, SA_RESTART);
	CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
	CHECK(read(ends[0], &byte, 1) == 1 && ticks >= 3);
	handle(SIGALRM, count, 0);
	CHECK(read(ends[0], &byte, 1) < 0 && errno == EINTR);
	return 0;
}

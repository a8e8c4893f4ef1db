/* Wherever a signal lands, the handler sees a PC in the program, and the work comes out right. */
#include "check.h"

#include <sys/time.h>

extern char __executable_start[], etext[];
static volatile long ticks;

static void on_tick(int signal, siginfo_t *info, void *context)
{
	char *pc = (char *)registers_in(context)[REG_RIP];

	CHECK(pc >= __executable_start && pc < etext);
	ticks++;
}

static unsigned long fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(void)
{
	struct itimerval often = { { 0, 1500 }, { 0, 1500 } };

	handle(SIGALRM, on_tick, 0);
	CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
	while (ticks < 400)
		CHECK(fibonacci(15) == 610);
	return 0;
}

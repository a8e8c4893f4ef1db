/* A callback is cleared, and called. A handler passes the signal on. */
#include <signal.h>
#include <stdio.h>

struct timer {
	void (*expired)(void);
} timer;

static void on_crash(int number)
{
	fputs("crashed\n", stderr);
	signal(number, SIG_DFL);
	raise(number);
}

static void ring(void)
{
	puts("ring");
}

__attribute__((noinline)) void cancel(struct timer *cancelled)
{
	cancelled->expired = NULL; /* cause */
}

int main(void)
{
	signal(SIGSEGV, on_crash);
	timer.expired = ring;
	timer.expired();
	cancel(&timer);
	timer.expired();
	return 0;
}

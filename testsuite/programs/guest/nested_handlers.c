/* One handler interrupts another, and jumps out of both. */
#include "check.h"

static sigjmp_buf way_out;
static volatile int depth;

static void inner(int signal, siginfo_t *info, void *context)
{
	CHECK(depth++ == 1);
	siglongjmp(way_out, 1);
}

static void outer(int signal, siginfo_t *info, void *context)
{
	depth++;
	raise(SIGUSR2);
	CHECK(!"reached");
}

int main(void)
{
	handle(SIGUSR1, outer, 0);
	handle(SIGUSR2, inner, 0);
	if (!sigsetjmp(way_out, 1))
		raise(SIGUSR1);
	CHECK(depth == 2);
	return 0;
}

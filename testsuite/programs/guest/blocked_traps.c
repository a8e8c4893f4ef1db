/* New code, system calls and a wrapping ring leave blocked and ignored signals as they were. */
#include "check.h"

static void never(int signal, siginfo_t *info, void *context)
{
	CHECK(!"reached");
}

int main(int argc, char **argv)
{
	struct sigaction action;
	sigset_t set;

	handle(SIGSEGV, never, 0);
	signal(SIGTRAP, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGSEGV);
	sigaddset(&set, SIGTRAP);
	sigprocmask(SIG_BLOCK, &set, NULL);

	for (volatile long turns = count_from(argc, argv, 10); turns > 0; turns--)
		continue;
	__asm__ volatile("sub $128, %rsp; pushf; popf; add $128, %rsp");

	sigprocmask(SIG_BLOCK, NULL, &set);
	CHECK(sigismember(&set, SIGSEGV) && sigismember(&set, SIGTRAP));
	CHECK(sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_sigaction == never);
	CHECK(sigaction(SIGTRAP, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
	return 0;
}

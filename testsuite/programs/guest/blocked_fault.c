/* A fault kills a thread that has blocked all signals, as worker threads do. */
#include "check.h"

int main(int argc, char **argv)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (argc > 1)
		__asm__ volatile("int3");
	else
		call(NULL);
	return 0;
}

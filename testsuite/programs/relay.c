/*
 * Works for as long as its first argument says, and execs itself with the others. At "end" it
 * exits, and with none left it crashes.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long total;

static void __attribute__((noinline)) work(long step)
{
	total += step;
}

int main(int argc, char **argv)
{
	if (argc == 1)
		__builtin_trap();
	if (strcmp(argv[1], "end") == 0)
		return 0;
	for (long i = atol(argv[1]); i > 0; i--)
		work(i);
	argv[1] = argv[0];
	execv(argv[0], argv + 1);
	return 1;
}

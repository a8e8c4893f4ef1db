/* Prints the address of last_words(), and calls that once standard input has ended. */
#include <stdio.h>
#include <sys/prctl.h>

static void last_words(void)
{
	puts("goodbye");
}

int main(void)
{
	/* Any debugger may attach, whatever the system's ptrace scope. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	printf("%p\n", (void *)last_words);
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	last_words();
	return 0;
}

/* Runs itself again, from a second thread if it is given any argument. */
#include "check.h"

#include <pthread.h>

static void *before_exec(void *program)
{
	execl(program, program, "again", "and done", NULL);
	return NULL;
}

static int after_exec(void)
{
	return 0;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 3)
		return after_exec();
	if (argc == 1)
		before_exec(argv[0]);
	pthread_create(&thread, NULL, before_exec, argv[0]);
	for (;;)
		pause();
}

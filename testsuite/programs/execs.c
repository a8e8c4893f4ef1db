/* Runs the program named, from a second thread if there is a further argument. */
#include <pthread.h>
#include <unistd.h>

static void *before_exec(void *program)
{
	execl(program, program, NULL);
	return NULL;
}

/* A copy that has this as its entry point is quick to single-step. */
void after_exec(void)
{
	_exit(0);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 2)
		before_exec(argv[1]);
	pthread_create(&thread, NULL, before_exec, argv[1]);
	for (;;)
		pause();
}

/*
 * family ACTION...: does each in turn. Whatever follows "fork", "vfork" or "spawn" is
 * done by a new process, which is waited for. A number is an exit status.
 */
#include "../guest/check.h"

#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>

enum {
	THREADS = 4,
	CHILDREN_OF_EACH = 5,
};

static char *self;

static void crash(void)
{
	*(volatile int *)0 = 1;
}

static void await(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	if (WIFSIGNALED(status))
		printf("signal %d\n", WTERMSIG(status));
	else
		printf("status %d\n", WEXITSTATUS(status));
	fflush(stdout);
}

static void *fork_several(void *unused)
{
	for (int i = 0; i < CHILDREN_OF_EACH; i++) {
		pid_t child = fork();
		int status;

		if (child == 0)
			_exit(i);
		CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == i);
	}
	return NULL;
}

static void fork_from_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, fork_several, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

static void echo(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	for (char byte; read(STDIN_FILENO, &byte, 1) == 1;)
		CHECK(write(STDOUT_FILENO, &byte, 1) == 1);
}

/* ACTION[0] becomes the name of the program that does the rest. */
static pid_t start_program(char **action)
{
	bool uses_vfork = strcmp(*action, "vfork") == 0;
	pid_t child;

	*action = self;
	if (!uses_vfork) {
		CHECK(posix_spawn(&child, self, NULL, NULL, action, environ) == 0);
		return child;
	}
	child = vfork();
	if (child == 0)
		_exit(execv(self, action));
	return child;
}

int main(int argc, char **argv)
{
	self = argv[0];
	for (char **action = argv + 1; *action; action++) {
		if (strcmp(*action, "fork") == 0) {
			pid_t child = fork();

			if (child == 0)
				continue;
			await(child);
			break;
		}
		if (strcmp(*action, "vfork") == 0 || strcmp(*action, "spawn") == 0) {
			await(start_program(action));
			break;
		}
		if (strcmp(*action, "daemon") == 0 && fork() != 0)
			break;
		if (strcmp(*action, "threads") == 0)
			fork_from_threads();
		if (strcmp(*action, "echo") == 0)
			echo();
		if (strcmp(*action, "crash") == 0)
			crash();
		if (atoi(*action))
			return atoi(*action);
	}
	return 0;
}

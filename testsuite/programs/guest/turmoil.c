/*
 * turmoil exit|exec [alone]: threads start threads, fork, remap code and signal one another, and
 * one ends it all in the midst of that. The first thread takes part, unless it leaves the others
 * alone.
 */
#include "check.h"

#include <pthread.h>

#define TURNS 2

static char **arguments;
static pthread_t remapper;
static _Atomic int finished;

static void on_signal(int signal, siginfo_t *info, void *context)
{
}

static void *idle(void *unused)
{
	return NULL;
}

static void start_thread(int turn)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, idle, NULL) == 0)
		pthread_join(thread, NULL);
}

static void start_child(int turn)
{
	pid_t child = turn % 2 ? fork() : vfork();
	int status;

	if (child == 0)
		_exit(7);
	CHECK(child < 0 || (waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7));
}

static void remap_code(int turn)
{
	void *page = map_page(NULL, PROT_READ | PROT_WRITE);

	write_function(page, turn);
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0 && call(page) == (uint8_t)turn);
	munmap(page, PAGE);
}

static void signal_and_remap(int turn)
{
	pthread_kill(remapper, SIGUSR1);
	remap_code(turn + 100);
}

static void (*const jobs[])(int) = { remap_code, signal_and_remap, start_thread, start_child };
#define JOBS (int)(sizeof(jobs) / sizeof(*jobs))

static void *repeat(void *index)
{
	for (int turn = 0;; turn++) {
		jobs[(intptr_t)index](turn);
		if (turn != TURNS || ++finished != JOBS)
			continue;
		signal(SIGUSR1, SIG_IGN);
		if (strcmp(arguments[1], "exec") == 0)
			execl("/proc/thread-self/exe", arguments[0], NULL);
		_exit(strcmp(arguments[1], "exit") != 0);
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;

	/* After exec. A child that the tracer had forgotten to let go would never end. */
	if (argc == 1) {
		for (int status; wait(&status) > 0;)
			CHECK(WEXITSTATUS(status) == 7);
		return 0;
	}
	arguments = argv;
	handle(SIGUSR1, on_signal, 0);
	for (intptr_t i = 0; i < JOBS; i++)
		CHECK(pthread_create(i ? &thread : &remapper, NULL, repeat, (void *)i) == 0);
	if (argc > 2)
		pthread_exit(NULL);
	/* This is single-stepped, so the tracer is often waiting for this thread alone. */
	for (int turn = 0;; turn++) {
		__asm__ volatile("sub $128, %rsp; pushf; popf; add $128, %rsp");
		remap_code(turn);
	}
}

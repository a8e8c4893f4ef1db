/*
 * Threads that check their own work until standard input ends. It says when they have begun,
 * and after a question mark that each has got further.
 */
#include "check.h"

#include <pthread.h>

#define THREADS 3

static volatile long rounds[THREADS];

static unsigned long fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static void *work(void *index)
{
	for (;; rounds[(long)index]++)
		CHECK(fibonacci(12) == 144);
}

static void await_progress(void)
{
	for (int i = 0; i < THREADS; i++) {
		for (long seen = rounds[i]; rounds[i] < seen + 2;)
			usleep(1000);
	}
}

int main(void)
{
	pthread_t thread;
	char byte;

	/* Any debugger may attach, whatever the system's ptrace scope. */
	syscall(SYS_prctl, 0x59616d61, -1L, 0, 0, 0);
	for (long i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, work, (void *)i);
	await_progress();
	CHECK(write(STDOUT_FILENO, "busy\n", 5) == 5);
	while (read(STDIN_FILENO, &byte, 1) > 0) {
		if (byte != '?')
			continue;
		await_progress();
		CHECK(write(STDOUT_FILENO, "still busy\n", 11) == 11);
	}
	await_progress();
	printf("done %g\n", strtod("1.5", NULL));
	return 0;
}

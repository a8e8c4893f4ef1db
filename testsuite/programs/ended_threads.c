/* The Nth of its threads calls work() N times, and ends. With a second argument it then exits. */
#include <pthread.h>
#include <stdlib.h>

static volatile long total;

static void __attribute__((noinline)) work(void)
{
	total++;
}

static void *run(void *calls)
{
	for (long i = 0; i < (long)calls; i++)
		work();
	return NULL;
}

int main(int argc, char **argv)
{
	for (long calls = 1; calls <= atol(argv[1]); calls++) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, run, (void *)calls) || pthread_join(thread, NULL))
			return 1;
	}
	if (argc == 2)
		__builtin_trap();
	return 0;
}

/*
 * Each program here has one classic race, in a few instructions among millions. It aborts if the
 * race went the wrong way, which natively is rare.
 */
#include <pthread.h>
#include <stdlib.h>

/* Stands for a job's real work: some 200,000 instructions, on the thread's own data. */
static unsigned work(unsigned job)
{
	unsigned buffer[256] = { job };
	unsigned sum = 0;

	for (unsigned i = 1; i < 8000 + job * 7919 % 4000; i++)
		sum += buffer[i % 256] = buffer[(i - 1) % 256] * 31 + i;
	return sum;
}

static void run_both(void *(*first)(void *), void *(*second)(void *))
{
	pthread_t threads[2];

	pthread_create(&threads[0], NULL, first, (void *)0);
	pthread_create(&threads[1], NULL, second, (void *)1);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
}

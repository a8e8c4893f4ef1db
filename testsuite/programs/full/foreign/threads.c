/* Threads and a child count together, in memory that turns foreign while the threads run. */
#include "common.h"

#include <pthread.h>

static unsigned long *counter;
static volatile int is_done;

static void *count(void *unused)
{
	unsigned long sum = 0;

	while (!is_done)
		sum += __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED) + counter[1];
	return (void *)sum;
}

int main(void)
{
	pthread_t threads[2];
	void *sum;

	counter = (unsigned long *)map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, count, NULL);
	usleep(1000);
	watch_writer(counter + 1, counter + 1);
	is_done = 1;
	for (int i = 0; i < 2; i++) {
		pthread_join(threads[i], &sum);
		saw((unsigned long)sum);
	}
}

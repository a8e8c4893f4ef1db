/* many_threads TOTAL AT_ONCE: each batch of threads is alive together. */
#include "check.h"

#include <pthread.h>

static pthread_barrier_t all_alive;

static void *work(void *argument)
{
	long sum = 0;

	pthread_barrier_wait(&all_alive);
	for (long i = 0; i < 20; i++)
		sum += i * (long)argument;
	return (void *)sum;
}

int main(int argc, char **argv)
{
	long total = count_from(argc, argv, 2);
	long at_once = count_from(argc - 1, argv + 1, 2);
	pthread_t *threads = calloc(at_once, sizeof(*threads));

	pthread_barrier_init(&all_alive, NULL, at_once);
	for (long done = 0; done < total; done += at_once) {
		for (long i = 0; i < at_once; i++)
			CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
		for (long i = 0; i < at_once; i++) {
			void *sum;

			CHECK(pthread_join(threads[i], &sum) == 0 && (long)sum == 190 * i);
		}
	}
	return 0;
}

/* crowd THREADS TURNS: all threads are alive while each runs the same loop, and then ends. */
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t everyone;
static long turns;

static void __attribute__((noinline)) turn(void)
{
	__asm__ volatile("");
}

static void *work(void *unused)
{
	pthread_barrier_wait(&everyone);
	for (long i = 0; i < turns; i++)
		turn();
	pthread_barrier_wait(&everyone);
	return unused;
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);
	pthread_t threads[count];

	turns = atol(argv[2]);
	pthread_barrier_init(&everyone, NULL, count);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

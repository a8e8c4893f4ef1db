/* Three threads spin, each with a number of its own, until `finish` is set. */
#include <pthread.h>
#include <unistd.h>

enum {
	WORKERS = 2
};

static pthread_barrier_t everyone;
static volatile int finish;
static __thread long own_number = 100;

static void all_started(void)
{
}

static void turn(void)
{
	usleep(1000);
}

static void *spin(void *number)
{
	own_number = (long)number;
	pthread_barrier_wait(&everyone);
	if (!number)
		all_started();
	while (!finish)
		turn();
	return NULL;
}

int main(void)
{
	pthread_t threads[WORKERS];

	pthread_barrier_init(&everyone, NULL, WORKERS + 1);
	for (long i = 0; i < WORKERS; i++)
		pthread_create(&threads[i], NULL, spin, (void *)(i + 1));
	spin(NULL);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

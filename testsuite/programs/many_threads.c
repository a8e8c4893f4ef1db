/* many_threads together|in-turn COUNT: COUNT threads, all alive at once or one after another. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	STACK_SIZE = 256 * 1024
};

static pthread_barrier_t all_started;

static void *meet(void *unused)
{
	pthread_barrier_wait(&all_started);
	return unused;
}

static void *serve(void *unused)
{
	return unused;
}

int main(int argc, char **argv)
{
	int together = strcmp(argv[1], "together") == 0;
	int count = atoi(argv[2]);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_barrier_init(&all_started, NULL, count + 1);
	for (int i = 0; i < count; i++) {
		if (pthread_create(&thread, &attributes, together ? meet : serve, NULL) != 0)
			return 2;
		if (!together)
			pthread_join(thread, NULL);
	}
	if (together)
		meet(NULL);
	puts("done");
	return 0;
}

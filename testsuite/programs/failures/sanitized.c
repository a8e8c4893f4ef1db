/* Makes the mistake that its argument names, for a sanitizer to find. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile int shared = INT_MAX;
static char *volatile text;

/* TSan can miss two stores at the same moment. Relaxed atomics keep them apart, unknown to it. */
static void *race(void *turn)
{
	static long stores;

	while (__atomic_load_n(&stores, __ATOMIC_RELAXED) != (long)turn)
		usleep(100);
	shared = 0;
	__atomic_add_fetch(&stores, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void culprit(const char *mistake)
{
	pthread_t threads[2];

	text = malloc(8);
	if (strcmp(mistake, "overrun") == 0)
		text[8] = 0;
	if (strcmp(mistake, "overflow") == 0)
		shared = shared + 1;
	for (int i = 0; strcmp(mistake, "leak") == 0 && i < 10; i++)
		text = malloc(8);
	if (strcmp(mistake, "race") == 0) {
		pthread_create(&threads[0], NULL, race, (void *)0);
		pthread_create(&threads[1], NULL, race, (void *)1);
		pthread_join(threads[0], NULL);
		pthread_join(threads[1], NULL);
	}
	free(text);
}

int main(int argc, char **argv)
{
	culprit(argv[1]);
	return strcmp(argv[1], "status") == 0;
}

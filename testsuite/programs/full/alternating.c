/* Two threads add their letters to one log, so the output is the order in which they ran. */
#include <pthread.h>
#include <stdio.h>

#define LETTERS 200

static char letters[2 * LETTERS + 1];
static _Atomic int count;
static pthread_barrier_t start;

static void *append(void *letter)
{
	pthread_barrier_wait(&start);
	for (int i = 0; i < LETTERS; i++) {
		int place = count++;

		letters[place] = *(char *)letter;
		for (volatile int delay = 0; delay < 5000; delay++)
			continue;
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[2];

	pthread_barrier_init(&start, NULL, 2);
	pthread_create(&threads[0], NULL, append, "2");
	pthread_create(&threads[1], NULL, append, "3");
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	puts(letters);
	return 0;
}

/* loops read|clock|mutex TURNS: what costs a recorder of values most. */
#include "../guest/check.h"

#include <fcntl.h>
#include <pthread.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turns;
static long passes;

static void *pass_back_and_forth(void *side)
{
	pthread_mutex_lock(&lock);
	for (long i = 0; i < turns; i++) {
		while (passes % 2 != (long)side)
			pthread_cond_wait(&changed, &lock);
		passes++;
		pthread_cond_signal(&changed);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

int main(int argc, char **argv)
{
	struct timespec now;
	pthread_t other;
	char bytes[64];
	int fd = open(argv[0], O_RDONLY);

	turns = atol(argv[2]);
	for (long i = 0; i < turns && strcmp(argv[1], "read") == 0; i++) {
		if (read(fd, bytes, sizeof(bytes)) < (ssize_t)sizeof(bytes))
			lseek(fd, 0, SEEK_SET);
	}
	if (strcmp(argv[1], "clock") == 0) {
		for (long i = 0; i < turns; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
	if (strcmp(argv[1], "mutex") == 0) {
		CHECK(pthread_create(&other, NULL, pass_back_and_forth, (void *)1) == 0);
		pass_back_and_forth(NULL);
		CHECK(pthread_join(other, NULL) == 0 && passes == 2 * turns);
	}
	return 0;
}

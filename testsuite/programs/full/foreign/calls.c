/* System calls that read and write shared memory, and a lock there that two processes fight for. */
#include "common.h"

#include <pthread.h>

enum {
	ROUNDS = 2000
};

struct shared {
	unsigned long sent;
	unsigned long received;
	pthread_mutex_t lock;
	unsigned long count;
};

static void count(struct shared *shared)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(&shared->lock);
		shared->count++;
		pthread_mutex_unlock(&shared->lock);
	}
}

int main(void)
{
	struct shared *shared = (void *)map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	pid_t writer = start_writer(&shared->sent, 1);
	pthread_mutexattr_t attributes;
	int ends[2];

	watch_word(&shared->sent);
	assert(pipe(ends) == 0);
	for (int i = 0; i < 4; i++) {
		usleep(300);
		assert(write(ends[1], &shared->sent, 8) == 8);
		assert(read(ends[0], &shared->received, 8) == 8);
		saw(shared->received);
	}
	stop_writer(writer);

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&shared->lock, &attributes);
	pid_t rival = fork();
	count(shared);
	if (rival == 0)
		_exit(0);
	wait(NULL);
	assert(shared->count == 2 * ROUNDS);
	saw(shared->count);
}

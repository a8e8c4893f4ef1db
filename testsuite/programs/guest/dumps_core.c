/* Crashes while one thread is busy and another sleeps. */
#include "check.h"

#include <pthread.h>
#include <sys/resource.h>

static _Atomic int started;

static void *work(void *sleeps)
{
	for (started++;;) {
		if (sleeps)
			pause();
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;
	struct rlimit limit;

	getrlimit(RLIMIT_CORE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_CORE, &limit);
	pthread_create(&thread, NULL, work, NULL);
	pthread_create(&thread, NULL, work, &thread);
	while (started < 2)
		usleep(1000);
	abort();
}

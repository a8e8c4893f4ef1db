/* Two workers look whether a job is left, and only then take the lock to remove it. */
#include "race.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int jobs_left = 20;

static int take_job(void)
{
	pthread_mutex_lock(&lock);
	int job = --jobs_left;
	pthread_mutex_unlock(&lock);
	if (job < 0)
		abort();
	return job;
}

static void *worker(void *unused)
{
	while (jobs_left > 0)
		work(take_job());
	return NULL;
}

int main(void)
{
	run_both(worker, worker);
	return 0;
}

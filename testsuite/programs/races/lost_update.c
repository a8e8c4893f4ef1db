/* Two workers count their jobs in one variable, with no lock. */
#include "race.h"

#define JOBS 10

static volatile int jobs_done;

static void *worker(void *number)
{
	for (int job = 0; job < JOBS; job++) {
		work((long)number * JOBS + job);
		jobs_done = jobs_done + 1;
	}
	return NULL;
}

int main(void)
{
	run_both(worker, worker);
	if (jobs_done != 2 * JOBS)
		abort();
	return 0;
}

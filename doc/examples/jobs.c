/* Two workers each finish a job, and the main thread adds up the results. It crashes. */
#include <pthread.h>
#include <stdio.h>

struct job {
	int size;
	long *total;
};

static long total;
static struct job jobs[] = { { 3, &total }, { 0, &total } };

static void *work(void *argument)
{
	struct job *job = argument;

	if (job->size == 0)
		job->total = NULL;
	return NULL;
}

static void add_up(struct job *job)
{
	*job->total += job->size;
}

int main(void)
{
	pthread_t workers[2];

	for (int i = 0; i < 2; i++)
		pthread_create(&workers[i], NULL, work, &jobs[i]);
	for (int i = 0; i < 2; i++) {
		pthread_join(workers[i], NULL);
		add_up(&jobs[i]);
	}
	printf("%ld\n", total);
	return 0;
}

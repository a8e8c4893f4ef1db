/* One of two workers clears a pointer and ends. The main thread crashes on it much later. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

struct job {
	long *total;
	int finished;
};

static long sum;
static struct job the_job = { &sum };
static pthread_barrier_t all_started;
static __thread long own_number = 100;
static char message[8];
static int signals;

static void finish(struct job *job, long number)
{
	__atomic_fetch_add(&job->finished, 1, __ATOMIC_RELAXED);
	if (number == 2)
		job->total = NULL;
}

static void *work(void *argument)
{
	own_number = (long)argument;
	pthread_barrier_wait(&all_started);
	finish(&the_job, own_number);
	return NULL;
}

static void count_signal(int number)
{
	signals++;
}

static void talk(void)
{
	int ends[2];

	if (pipe(ends) < 0 || write(ends[1], "hello", 5) < 0 || read(ends[0], message, 5) < 0)
		_exit(1);
	signal(SIGUSR1, count_signal);
	raise(SIGUSR1);
}

static void report(struct job *job)
{
	int finished = job->finished;

	*job->total += finished;
}

int main(void)
{
	pthread_t workers[2];

	talk();
	pthread_barrier_init(&all_started, NULL, 3);
	for (long i = 0; i < 2; i++)
		pthread_create(&workers[i], NULL, work, (void *)(i + 1));
	pthread_barrier_wait(&all_started);
	for (int i = 0; i < 2; i++)
		pthread_join(workers[i], NULL);
	report(&the_job);
	return 0;
}

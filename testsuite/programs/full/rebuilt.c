/* It crashes with something to look at. SPARE makes another build of it. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef SPARE
#define SPARE 1
#endif

struct job {
	long spare[SPARE];
	long total;
	long *result;
};

static void finish(struct job *job)
{
	*job->result = job->total;
}

static void never_called(void)
{
	abort();
}

int main(int argc, char **argv)
{
	struct job job = { .total = 4711 };
	struct timespec now;

	if (argc > 1)
		never_called();
	clock_gettime(CLOCK_REALTIME, &now);
	write(STDOUT_FILENO, &now, sizeof(now));
	finish(&job);
	return 0;
}

/* ticks N: calls tick() N times, or with 0 for ever, once it has said "ready". */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile long count;

static void tick(void)
{
	count++;
}

static void done(void)
{
}

static void work(long limit)
{
	while (count < limit || !limit)
		tick();
	done();
}

int main(int argc, char **argv)
{
	long limit = atol(argv[1]);

	if (!limit) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		write(STDOUT_FILENO, "ready\n", sizeof("ready\n") - 1);
	}
	work(limit);
	return 0;
}

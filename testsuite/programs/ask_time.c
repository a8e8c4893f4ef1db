/* Calls into the vDSO. */
#include <time.h>

static void done(void)
{
}

int main(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	done();
	return 0;
}

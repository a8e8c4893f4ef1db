#include "check.h"

#include <time.h>

int main(void)
{
	struct timespec before, by_kernel, after;

	CHECK(clock_gettime(CLOCK_MONOTONIC, &before) == 0);
	CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &by_kernel) == 0);
	CHECK(clock_gettime(CLOCK_MONOTONIC, &after) == 0);
	CHECK(before.tv_sec <= by_kernel.tv_sec && by_kernel.tv_sec <= after.tv_sec);
	return 0;
}

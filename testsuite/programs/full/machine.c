/* Keeps, and branches on, what differs each time that these instructions run. */
#include "../guest/check.h"

#include <cpuid.h>
#include <fenv.h>
#include <sched.h>
#include <sys/time.h>
#include <time.h>
#include <x86intrin.h>

static struct {
	uint64_t ticks;
	unsigned processor;
	unsigned leaf[4];
	unsigned long long random;
	struct timespec now;
	struct timeval day;
	fenv_t environment;
	_Alignas(64) char state[512];
} seen[200];

int main(void)
{
	unsigned leaf[4];
	long odd = 0;

	__cpuid(1, leaf[0], leaf[1], leaf[2], leaf[3]);
	for (size_t i = 0; i < sizeof(seen) / sizeof(*seen); i++) {
		seen[i].ticks =
			__rdtsc() + __rdtscp(&seen[i].processor) + sched_getcpu() + time(NULL);
		__cpuid(1, seen[i].leaf[0], seen[i].leaf[1], seen[i].leaf[2], seen[i].leaf[3]);
		/* The translator keeps r11 for itself, so that is the hard register to log. */
		if (leaf[2] & bit_RDRND)
			__asm__ volatile("rdrand %%r11; adc $0, %%r11; mov %%r11, %0"
					 : "=m"(seen[i].random)
					 :
					 : "r11", "cc");
		CHECK(clock_gettime(CLOCK_MONOTONIC, &seen[i].now) == 0);
		CHECK(gettimeofday(&seen[i].day, NULL) == 0 && fegetenv(&seen[i].environment) == 0);
		_fxsave(seen[i].state);
		if ((seen[i].ticks >> 6 ^ seen[i].random ^ seen[i].now.tv_nsec) & 1)
			odd++;
	}
	CHECK(odd > 0);
	return 0;
}

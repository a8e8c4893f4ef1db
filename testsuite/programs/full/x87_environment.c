/* Stores the x87 environment through each awkward register, and branches on all of its bytes. */
#include "../guest/check.h"

#include <fenv.h>
#include <sys/time.h>

enum {
	WORDS = 7,
	ROUNDING_MASK = 0xc00,
	TIMER_US = 2000,
};

static uint32_t stored[2][WORDS + 1];
static volatile long double product = 1;
static volatile long odd;

static void on_timer(int signal, siginfo_t *info, void *context)
{
}

static void store_environments(void)
{
	register uint32_t *in_r11 __asm__("r11") = stored[0];
	uint32_t *in_rcx = stored[1];

	__asm__ volatile("fnstenv (%0); fnstenv (%1)" : "+r"(in_r11), "+c"(in_rcx) : : "memory");
	CHECK(in_r11 == stored[0] && in_rcx == stored[1]);
}

int main(int argc, char **argv)
{
	struct itimerval timer = { { 0, TIMER_US }, { 0, TIMER_US } };

	handle(SIGALRM, on_timer, 0);
	CHECK(argc < 3 || setitimer(ITIMER_REAL, &timer, NULL) == 0);
	for (long turn = count_from(argc, argv, 1); turn; turn--) {
		int rounding = turn & 1 ? FE_UPWARD : FE_DOWNWARD;
		uint32_t on_stack[WORDS];

		CHECK(fesetround(rounding) == 0);
		memset(stored, 1, sizeof(stored));
		product *= 1.000001L;
		__asm__ volatile("fnstenv %0" : "=m"(on_stack));
		store_environments();
		for (size_t i = 0; i < 2; i++) {
			CHECK((stored[i][0] & ROUNDING_MASK) == (unsigned)rounding);
			CHECK(stored[i][WORDS] == 0x01010101);
		}
		for (size_t i = 0; i < WORDS; i++) {
			if (__builtin_parity(on_stack[i] + stored[0][i] + stored[1][i]))
				odd++;
		}
	}
	return 0;
}

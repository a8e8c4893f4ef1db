/* One thread changes code that another is about to run, in the way that Intel's manual asks. */
#include "check.h"

#include <pthread.h>
#include <sched.h>

#define TURNS 30

/* push rbx; wait: cmp [rdi], esi; jne wait; xor eax, eax; cpuid; pop rbx */
static const uint8_t awaits_turn[] = { 0x53, 0x39, 0x37, 0x75, 0xfc, 0x31, 0xc0, 0x0f, 0xa2, 0x5b };
static volatile int asked, ready;
static uint8_t *page;

static void *rewrite(void *unused)
{
	for (int turn = 1; turn <= TURNS; turn++) {
		do
			usleep(500);
		while (asked != turn);
		page[sizeof(awaits_turn) + 1] = turn;
		ready = turn;
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;
	cpu_set_t one;

	/* So that the writer takes the processor at any point of the loop. */
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);

	page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	memcpy(page, awaits_turn, sizeof(awaits_turn));
	write_function(page + sizeof(awaits_turn), 0);
	pthread_create(&thread, NULL, rewrite, NULL);
	for (int turn = 1; turn <= TURNS; turn++) {
		asked = turn;
		CHECK(((int (*)(volatile int *, int))page)(&ready, turn) == turn);
	}
	return pthread_join(thread, NULL);
}

/* Threads on one processor add to a counter in restartable sequences, and lose nothing. */
#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <sys/rseq.h>

#define THREADS 3
#define TURNS 40

static long counter;

static __attribute__((noinline)) void add_one(void)
{
	struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);

	__asm__ volatile(".pushsection .data; .balign 32\n"
			 "3: .long 0, 0; .quad 1f, 2f - 1f, 4f\n"
			 ".popsection\n"
			 "0: lea 3b(%%rip), %%rax; mov %%rax, %1\n"
			 "1: mov %0, %%rax; add $1, %%rax; mov %%rax, %0\n"
			 "2: jmp 5f; .long %c2\n"
			 "4: jmp 0b\n"
			 "5:"
			 : "+m"(counter), "=m"(area->rseq_cs)
			 : "i"(RSEQ_SIG)
			 : "rax");
}

static void *work(void *unused)
{
	for (int i = 0; i < TURNS; i++)
		add_one();
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];
	cpu_set_t one;

	if (!__rseq_size)
		return 0;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	CHECK(counter == THREADS * TURNS);
	return 0;
}

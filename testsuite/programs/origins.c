/*
 * Hands values to sink() by many ways. Before each it prints its name, and the line that made it
 * has that name in a comment.
 */
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))
#define SHOW(name, value) (puts(name), sink(value))

static volatile long cell;
static volatile long other;
static volatile long untouched;
static char from[1 << 16];
static char to[1 << 16];
static jmp_buf landing;

APART static void sink(long value)
{
	__asm__ volatile("" ::"r"(value) : "memory");
}

APART static void copy(void *target, const void *source, size_t size)
{
	memmove(target, source, size);
	__asm__ volatile("" ::: "memory");
}

APART static long load(const void *address)
{
	long value;

	memcpy(&value, address, sizeof(value));
	return value;
}

APART static void copies(void)
{
	static const size_t sizes[] = { 9, 13, 31, 50, 100, 200, 500, 3000, 20000, 60000 };

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		size_t offset = sizes[i] / 2 - 4;

		*(volatile long *)(from + offset) = 0x11223344; /* copied */
		copy(to + 3, from, sizes[i]);
		copy(to + 8, to + 3, sizes[i]);
		SHOW("copied", load(to + 8 + offset));
	}
	memset(from, 0x5a, 20000 + other); /* filled */
	SHOW("filled", load(from + 9000));
	memset(from, 0x6b, 11 + other); /* masked */
	memset(from, 0x6b, 2 + other);
	SHOW("masked", load(from + 2));
}

APART static void blocks(void)
{
	long *volatile block = malloc(24); /* allocated */
	void *aligned;

	SHOW("allocated", (long)(block + 1));
	block[1] = 77; /* moved */
	for (size_t size = 100; size < 100000000; size *= 30)
		block = realloc(block, size);
	SHOW("moved", block[1]);
	block = calloc(50, 8); /* cleared */
	SHOW("cleared", (long)block);
	if (posix_memalign(&aligned, 256, 100) == 0) /* aligned */
		SHOW("aligned", (long)aligned);
	block = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* mapped */
	SHOW("mapped", block[5]);
	SHOW("untouched", untouched);
}

APART static void instructions(void)
{
	long value;
	long second;

	cell = 41;  /* taken */
	other = 41; /* passed */
	for (int is_taken = 0; is_taken < 2; is_taken++) {
		value = other;
		__asm__("test %2, %2; cmovnz %1, %0" : "+r"(value) : "r"(cell), "r"(is_taken));
		SHOW(is_taken ? "taken" : "passed", value);
	}
	value = other;
	__asm__("xchg %0, %1; pushq %0; popq %0" : "+r"(value), "+m"(cell));
	SHOW("taken", value);
	SHOW("passed", cell);

	*(volatile signed char *)from = -3; /* extended */
	SHOW("extended", *(volatile signed char *)from);
	value = cell;
	__asm__("movb %1, %h0; shr $8, %0; movzbl %b0, %k0" : "+a"(value) : "m"(*from));
	SHOW("extended", value);

	cell = 9; /* shuffled */
	__asm__("movq %2, %%xmm1; movhps %1, %%xmm1; pshufd $0x4e, %%xmm1, %%xmm2;"
		"punpcklqdq %%xmm2, %%xmm1; psrldq $8, %%xmm1; movq %%xmm1, %0"
		: "=r"(value)
		: "m"(cell), "m"(other)
		: "xmm1", "xmm2");
	SHOW("shuffled", value);

	second = cell;
	__sync_val_compare_and_swap(&other, 5, 6);
	SHOW("passed", other);
	__sync_val_compare_and_swap(&other, 41, second);
	SHOW("shuffled", other);
	other = cell * other; /* product */
	SHOW("product", (other + 1) << 2);
	other = 0;
}

static void *in_thread(void *argument)
{
	cell = (long)argument;
	return NULL;
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
	if (signal == SIGUSR2)
		((ucontext_t *)context)->uc_mcontext.gregs[REG_R12] = 55; /* context */
}

/* Holds VALUE in a register while a handler runs. */
APART static long interrupt(long value, int signal)
{
	register long held __asm__("r12") = value;
	long call = 62; /* kill */

	__asm__ volatile("syscall"
			 : "+r"(held), "+a"(call)
			 : "D"(getpid()), "S"(signal)
			 : "rcx", "r11", "memory");
	return held;
}

APART static void jump(void)
{
	longjmp(landing, cell);
}

APART static void outside(void)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	static volatile double real;
	pthread_t thread;
	int ends[2];

	other = 1234; /* threaded */
	pthread_create(&thread, NULL, in_thread, (void *)other);
	pthread_join(thread, NULL);
	SHOW("threaded", cell);

	if (pipe(ends) != 0 || write(ends[1], from, 8) != 8)
		abort();
	copy(to, from, 8);
	cell = read(ends[0], to, 8); /* read */
	SHOW("read", load(to));
	SHOW("read", cell);

	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGUSR2, &action, NULL);
	SHOW("threaded", interrupt(other, SIGUSR1));
	SHOW("context", interrupt(other, SIGUSR2));

	*(volatile long *)&real = 0x40000000; /* bound */
	real = fmax(real, real);

	cell = 8; /* jumped */
	int result = setjmp(landing);
	if (!result)
		jump();
	SHOW("jumped", result);
}

APART static void across_calls(void)
{
	other = 99; /* held */
	long held = other;

	for (int i = 0; i < 20000; i++)
		snprintf(to, 20, "%d", i);
	SHOW("held", held);
	other = 0;
}

int main(void)
{
	copies();
	blocks();
	instructions();
	outside();
	across_calls();
	return 0;
}

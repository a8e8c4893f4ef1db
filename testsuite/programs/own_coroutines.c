/*
 * Coroutines with a switch of their own, which all wait in the same function. Each turn is run by a
 * new thread if there is an argument. Each calls its note_ function after every switch.
 */
#include <pthread.h>
#include <stdint.h>

enum {
	COROUTINES = 3,
	TURNS = 4,
	STACK_WORDS = 8192,
};

void switch_stack(void **from, void *to);

#ifdef __x86_64__
#define RETURN_WORD 6
#define FRAME_WORDS 8
__asm__(".text; .type switch_stack, @function; switch_stack:"
	"push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
	"mov %rsp, (%rdi); mov %rsi, %rsp;"
	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret;"
	".size switch_stack, . - switch_stack");
#else
#define RETURN_WORD 1
#define FRAME_WORDS 2
__asm__(".text; .type switch_stack, @function; switch_stack:\n"
	"stp x29, x30, [sp, -16]!; mov x2, sp; str x2, [x0]; mov sp, x1;"
	"ldp x29, x30, [sp], 16; ret\n"
	".size switch_stack, . - switch_stack");
#endif

static _Alignas(16) uintptr_t stacks[COROUTINES][STACK_WORDS];
static void *suspended[COROUTINES];
static void *scheduler;
static int current;

static void note_ping(void)
{
}

static void note_pong(void)
{
}

static void note_shared(void)
{
}

static void yield(void)
{
	switch_stack(&suspended[current], scheduler);
}

/* It never returns, and has two callers. */
static void shared_loop(void)
{
	for (;;) {
		yield();
		note_shared();
	}
}

static void ping_loop(void)
{
	for (;;) {
		yield();
		note_ping();
	}
}

static void pong_step(void)
{
	yield();
	note_pong();
}

static void ping(void)
{
	ping_loop();
}

static void pong(void)
{
	for (int i = 0; i < TURNS / 2; i++)
		pong_step();
	shared_loop();
}

static void pang(void)
{
	shared_loop();
}

static void *take_turn(void *unused)
{
	switch_stack(&scheduler, suspended[current]);
	return unused;
}

int main(int argc, char **argv)
{
	void (*const functions[COROUTINES])(void) = { ping, pong, pang };
	pthread_t thread;

	for (int i = 0; i < COROUTINES; i++) {
		uintptr_t *frame = stacks[i] + STACK_WORDS - FRAME_WORDS;

		frame[RETURN_WORD] = (uintptr_t)functions[i];
		suspended[i] = frame;
	}
	for (int turn = 0; turn <= TURNS; turn++) {
		for (int i = 0; i < COROUTINES; i++) {
			current = turn % 2 ? i : COROUTINES - 1 - i;
			if (argc > 1 && pthread_create(&thread, NULL, take_turn, NULL) == 0)
				pthread_join(thread, NULL);
			else
				take_turn(NULL);
		}
	}
	return 0;
}

/* Coroutines that all wait in one function are resumed in no particular order. */
#include <stdlib.h>
#include <ucontext.h>

enum {
	COROUTINES = 2,
	TURNS = 40,
	STACK_SIZE = 64 * 1024,
};

static ucontext_t scheduler, contexts[COROUTINES];
static char stacks[COROUTINES][STACK_SIZE];
static ucontext_t *running = &scheduler;

static void switch_to(ucontext_t *next)
{
	ucontext_t *previous = running;

	running = next;
	swapcontext(previous, next);
}

static void note_ping(void)
{
}

static void note_pong(void)
{
}

static void ping(void)
{
	for (;;) {
		switch_to(&scheduler);
		note_ping();
	}
}

static void pong_step(void)
{
	switch_to(&contexts[0]);
	note_pong();
}

static void pong(void)
{
	for (;;)
		pong_step();
}

static void prepare(int index, void (*body)(void))
{
	getcontext(&contexts[index]);
	contexts[index].uc_stack = (stack_t){ .ss_sp = stacks[index], .ss_size = STACK_SIZE };
	makecontext(&contexts[index], body, 0);
}

int main(void)
{
	prepare(0, ping);
	prepare(1, pong);
	for (int turn = 0; turn < TURNS; turn++)
		switch_to(&contexts[rand() % COROUTINES]);
	return 0;
}

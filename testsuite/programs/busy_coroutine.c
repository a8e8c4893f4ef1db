/* A coroutine takes turns with main, which is busy for over a chunk of the history in between. */
#include <ucontext.h>

enum {
	TURNS = 20,
	CALLS_PER_TURN = 50000,
};

static ucontext_t scheduler, coroutine;
static char stack[64 * 1024];

static void work(void)
{
}

static void take_turns(void)
{
	for (;;)
		swapcontext(&coroutine, &scheduler);
}

int main(void)
{
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&coroutine, take_turns, 0);
	for (int turn = 0; turn < TURNS; turn++) {
		for (int i = 0; i < CALLS_PER_TURN; i++)
			work();
		swapcontext(&scheduler, &coroutine);
	}
	return 0;
}

/* Two coroutines take turns with main, each from inside a call of its own. */
#include <ucontext.h>

enum {
	TURNS = 3,
	STACK_SIZE = 64 * 1024,
};

static ucontext_t scheduler, contexts[2];
static char stacks[2][STACK_SIZE];

static void note(void)
{
}

static void yield(int self)
{
	swapcontext(&contexts[self], &scheduler);
}

static void ping(void)
{
	for (;;) {
		yield(0);
		note();
	}
}

static void pong(void)
{
	for (int turn = 1; turn < TURNS; turn++) {
		yield(1);
		note();
	}
}

static void prepare(int index, void (*body)(void))
{
	getcontext(&contexts[index]);
	contexts[index].uc_stack = (stack_t){ .ss_sp = stacks[index], .ss_size = STACK_SIZE };
	contexts[index].uc_link = &scheduler;
	makecontext(&contexts[index], body, 0);
}

int main(void)
{
	prepare(0, ping);
	prepare(1, pong);
	for (int turn = 0; turn < 2 * TURNS; turn++) {
		swapcontext(&scheduler, &contexts[turn % 2]);
		note();
	}
	return 0;
}

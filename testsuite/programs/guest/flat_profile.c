/* Calls one function over and over, and after a byte of input thousands in turn, until the next. */
#include "check.h"

#include <poll.h>

#define FUNCTIONS 4096
#define FUNCTION_SIZE 16
#define CALLS_PER_POLL (64 * FUNCTIONS)

/* Each returns its own index. */
extern char functions[FUNCTIONS][FUNCTION_SIZE];
__asm__(".balign 16; functions: index = 0\n"
	".rept 4096; mov $index, %eax; ret; .balign 16; index = index + 1; .endr\n");

static void call_until_input(int count)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
	char byte;

	do {
		for (int i = 0; i < CALLS_PER_POLL; i++)
			CHECK(call(functions[i % count]) == i % count);
	} while (poll(&input, 1, 0) == 0);
	CHECK(read(STDIN_FILENO, &byte, 1) == 1);
}

int main(void)
{
	call_until_input(1);
	call_until_input(FUNCTIONS);
	call_until_input(1);
	return 0;
}

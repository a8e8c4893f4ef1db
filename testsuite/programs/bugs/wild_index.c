/* An unsigned subtraction wraps, and the result is used as an index. */
#include <stdio.h>
#include <stdlib.h>

struct window {
	unsigned first, last, span;
	int *samples;
};

__attribute__((noinline)) void measure(struct window *window)
{
	window->span = window->last - window->first; /* cause */
}

__attribute__((noinline)) int newest(const struct window *window)
{
	return window->samples[window->span];
}

int main(int argc, char **argv)
{
	struct window window = { .samples = calloc(64, sizeof(int)) };

	(void)argv;
	window.first = 9 + argc;
	window.last = 4 + argc;
	measure(&window);
	printf("%d\n", newest(&window));
	return 0;
}

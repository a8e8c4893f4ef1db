/* Functions of each sort that a symbol table or debug information has to describe. */
#include "symbols.h"

/* No headers, so that it compiles for any architecture. */
int puts(const char *text);
_Noreturn void abort(void);

volatile int total;

static int twice(int value)
{
	total += value;
	return clamp(value * 2);
}

__attribute__((noinline)) static int scaled(int value, int factor)
{
	return value * factor + total;
}

__attribute__((cold, noinline)) void complain(void)
{
	puts("too large");
}

__attribute__((noinline)) int checked(int value)
{
	if (value > 1000) {
		complain();
		abort();
	}
	return twice(value) + 1;
}

int also_checked(int value) __attribute__((alias("checked")));
int weakly_checked(int value) __attribute__((weak, alias("checked")));

int main(int argc, char **argv)
{
	int i = 0;

	while (i < argc) {
		total += scaled(i, 3);
		total += twice(i);
		i++;
	}

	puts(argv[0]);
	return checked(argc) == 0;
}

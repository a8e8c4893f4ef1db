/* A counter's index is not checked, and the increment lands on a callback. */
#include <stdio.h>

struct device {
	long errors[4];
	void (*report)(long);
};

static void print_count(long count)
{
	printf("%ld errors\n", count);
}

struct device device = { .report = print_count };

__attribute__((noinline)) void set_errors(long *errors, int kind, long count)
{
	errors[kind] = count; /* cause */
}

int main(int argc, char **argv)
{
	(void)argv;
	for (int kind = argc; kind <= 4; kind++) {
		set_errors(device.errors, kind, 100 + kind);
		device.report(device.errors[1]);
	}
	return 0;
}

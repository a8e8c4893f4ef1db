/* A loop writes past its block, over the header of the next, which free then refuses. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) void fill(long *squares, int count)
{
	for (int i = 0; i <= count; i++)
		squares[i] = (long)i * i; /* cause */
}

int main(int argc, char **argv)
{
	int count = 4 + argc;
	long *squares = malloc(count * sizeof(long)); /* allocation */
	char *title = malloc(100);

	snprintf(title, 100, "squares of %s", argv[0]);
	fill(squares, count);
	printf("%s: %ld\n", title, squares[2]);
	free(title);
	free(squares);
	return 0;
}

/* Loops that fill many chunks: plain, nested, uneven, and within the C library. */
#include <stdlib.h>
#include <string.h>

static volatile int sink;
static char text[] = "text";

static void leaf(int value)
{
	if (value % 11 == 0)
		sink = value;
}

static void middle(int count)
{
	for (int i = 0; i < count; i++)
		leaf(1);
}

static void measure(int count)
{
	for (int i = 0; i < count; i++)
		sink = (int)strlen(text);
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);

	middle(count);
	for (int i = 0; i < 1000; i++)
		middle(40);
	for (int i = 0; i < 30000; i++)
		leaf(i);
	measure(count);
	return 0;
}

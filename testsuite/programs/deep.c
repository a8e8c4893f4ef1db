/* deep N: reaches bottom() under N frames. */
#include <stdlib.h>

static void bottom(void)
{
}

static void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		bottom();
}

int main(int argc, char **argv)
{
	descend(atol(argv[1]));
	return 0;
}

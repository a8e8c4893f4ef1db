/* One call of main, in which a library function is called very often. */
#include <stdlib.h>

int main(int argc, char **argv)
{
	int (*volatile absolute)(int) = abs;

	for (int count = atoi(argv[1]); count > 0; count--)
		absolute(count);
	return 0;
}

/* Maps memory until the limit stops it, and prints how much it got. With an argument, only fails.
 */
#include <stdio.h>
#include <sys/mman.h>

#define PIECE ((size_t)1 << 20)
#define TOO_MUCH ((size_t)1 << 40)

static int can_map(size_t size)
{
	return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

int main(int argc, char **argv)
{
	unsigned pieces = 0;

	while (can_map(argc > 1 ? TOO_MUCH : PIECE))
		pieces++;
	printf("%u pieces\n", pieces);
	return 0;
}

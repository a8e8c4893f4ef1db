/* Touches a few pages of a huge mapping, whose size in GiB is the argument. */
#include "common.h"

int main(int argc, char **argv)
{
	long size = atol(argv[1]) << 30;
	char *pages = map(NULL, size / PAGE, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1);

	for (long offset = 0; offset < size; offset += size / 8)
		pages[offset] = 1;
	await_checkpoint();
	assert(pages[size / 2] && !pages[size - 1]);
	munmap(pages, size);
}

/* Code that can change is never a cause of faults where the program itself does not run it. */
#include "check.h"

int main(void)
{
	/* test edi, edi; jnz to the function at the page's start; and on into the next page. */
	static const uint8_t leaves_early[] = { 0x85, 0xff, 0x0f, 0x85, 0x00, 0xf0, 0xff, 0xff };
	int fd = memfd_create("code", 0);

	CHECK(ftruncate(fd, 2 * PAGE) == 0);
	uint8_t *to_write = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	/* With protection keys, this cannot be read at all. */
	uint8_t *to_run = mmap(NULL, 2 * PAGE, PROT_EXEC, MAP_SHARED, fd, 0);
	int (*choose)(int) = (void *)(to_run + PAGE - sizeof(leaves_early));

	write_function(to_write, 1);
	memcpy(to_write + PAGE - sizeof(leaves_early), leaves_early, sizeof(leaves_early));
	write_function(to_write + PAGE, 2);
	CHECK(choose(0) == 2 && choose(1) == 1);
	CHECK(ftruncate(fd, PAGE) == 0);
	CHECK(choose(1) == 1);
	return 0;
}

/* Pages are written, and then lose their rights. Others may be dropped by the kernel. */
#include "common.h"

#define DROPPABLE 0x08

int main(void)
{
	char *pages = map(NULL, 2, PROT_NONE, ANONYMOUS, -1);
	char *droppable = mmap(NULL, PAGE, READ_WRITE, DROPPABLE | MAP_ANONYMOUS, -1, 0);

	mprotect(pages, PAGE, READ_WRITE);
	*pages = 1;
	mprotect(pages, PAGE, PROT_NONE);
	await_checkpoint();
	mprotect(pages, PAGE, PROT_READ);
	assert(*pages == 1);
	if (droppable == MAP_FAILED)
		return 0;

	*droppable = 1;
	await_checkpoint();
	madvise(droppable, PAGE, MADV_PAGEOUT);
	droppable[1] = *droppable;
	await_checkpoint();
}

/* Code that changes through mprotect, mmap, munmap and mremap. */
#include "check.h"

static void rewrite(void *page, int value)
{
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
	write_function(page, value);
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
}

int main(void)
{
	void *page = map_page(NULL, PROT_NONE);
	void *other = map_page(NULL, PROT_NONE);

	for (int value = 1; value <= 2; value++) {
		rewrite(page, value);
		CHECK(call(page) == value);
	}
	rewrite(map_page(page, PROT_NONE), 3);
	CHECK(call(page) == 3);

	munmap(page, PAGE);
	rewrite(map_page(page, PROT_NONE), 4);
	CHECK(call(page) == 4);

	rewrite(other, 5);
	CHECK(call(other) == 5);
	CHECK(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) == page);
	CHECK(call(page) == 5);
	return 0;
}

/* Code that changes through mprotect, mmap, munmap, mremap and madvise. */
#include "check.h"

static void rewrite(void *page, int value)
{
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
	write_function(page, value);
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
}

/* MADV_DONTNEED_LOCKED is the second. */
static const int discarding[] = { MADV_DONTNEED, 24 };

static void discard_changes(int advice)
{
	uint8_t code[8];
	int fd = memfd_create("code", 0);

	write_function(code, 6);
	CHECK(write(fd, code, sizeof(code)) == sizeof(code));
	void *page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE, fd, 0);
	rewrite(page, 7);
	CHECK(call(page) == 7);
	if (madvise(page, PAGE, advice) == 0)
		CHECK(call(page) == 6);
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

	for (size_t i = 0; i < sizeof(discarding) / sizeof(*discarding); i++)
		discard_changes(discarding[i]);
	return 0;
}

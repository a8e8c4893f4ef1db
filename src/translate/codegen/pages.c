#include "src/translate/codegen/pages.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "src/syscall/seccomp.h"
#include "src/translate/x86/runtime.h"

/* Since Linux 5.14 and 6.1. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static _Atomic bool may_call_mincore;

void allow_huge_shared_pages(void)
{
	may_call_mincore = !seccomp_inherited_kills(SYS_mincore);
}

/* Another thread may take the place first, and the mapping then only goes without huge pages. */
static void *find_place(size_t size, uint64_t offset)
{
	size_t room = size + HUGE_PAGE_SIZE;
	char *start = mmap(NULL, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return NULL;
	munmap(start, room);
	return start + (offset - (uintptr_t)start) % HUGE_PAGE_SIZE;
}

void *map_pages(size_t size, int flags, int fd, uint64_t offset)
{
	void *place = size < HUGE_PAGE_SIZE ? NULL : find_place(size, offset);

	return mmap(place, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);
}

static bool is_from_heap(size_t size)
{
	return size < HUGE_PAGE_SIZE / 2;
}

static void *allocate(size_t size, int advice)
{
	if (is_from_heap(size))
		return malloc(size);
	size = align_up(size, HUGE_PAGE_SIZE);

	void *bytes = map_pages(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	madvise(bytes, size, advice);
	return bytes;
}

void *allocate_pages(size_t size)
{
	return allocate(size, MADV_HUGEPAGE);
}

void *allocate_small_pages(size_t size)
{
	return allocate(size, MADV_NOHUGEPAGE);
}

void free_pages(void *bytes, size_t size)
{
	if (is_from_heap(size))
		free(bytes);
	else if (bytes)
		munmap(bytes, align_up(size, HUGE_PAGE_SIZE));
}

void populate_pages(void *start, size_t size)
{
	size_t into_page = (uintptr_t)start % GUEST_PAGE_SIZE;

	madvise((char *)start - into_page, into_page + size, MADV_POPULATE_WRITE);
}

/* Few systems give shared memory huge pages unasked. What the small pages hold is kept. */
void make_huge_page(void *start, size_t size, void *at)
{
	char *page = (char *)at - (uintptr_t)at % HUGE_PAGE_SIZE;
	unsigned char has_asked = 0;

	if (!may_call_mincore || page < (char *)start ||
	    page + HUGE_PAGE_SIZE > (char *)start + size)
		return;

	/* Each request interrupts every processor. The last page exists if we have asked before. */
	char *last = page + HUGE_PAGE_SIZE - GUEST_PAGE_SIZE;
	if (mincore(last, GUEST_PAGE_SIZE, &has_asked) < 0 || has_asked)
		return;
	populate_pages(last, GUEST_PAGE_SIZE);
	madvise(page, HUGE_PAGE_SIZE, MADV_COLLAPSE);
}

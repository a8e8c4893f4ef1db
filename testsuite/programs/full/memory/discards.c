/* Pages lose their bytes with no store, and get the same ones again. */
#include "common.h"

#include <errno.h>
#include <sys/uio.h>

/* Only private anonymous pages can be freed lazily. Others keep their bytes. */
static void free_in_vain(void)
{
	char *pages = map(NULL, 2, READ_WRITE, ANONYMOUS, -1);
	char *copy =
		map(pages + PAGE, 1, READ_WRITE, MAP_PRIVATE | MAP_FIXED, make_file("data", 1));
	char *shared = map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);

	*copy = *shared = 'x';
	assert(madvise(shared, PAGE, MADV_FREE) < 0 && errno == EINVAL && *shared == 'x');
	assert(madvise(copy, PAGE, MADV_FREE) < 0 && errno == EINVAL && *copy == 'x');
	assert(madvise(pages, 2 * PAGE, MADV_FREE) < 0 && errno == EINVAL && *copy == 'x');
}

int main(void)
{
	char *pages = map(NULL, 6, READ_WRITE, ANONYMOUS, -1);
	char *shared = map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	struct iovec last = { pages + 5 * PAGE, PAGE };

	memset(pages, 1, 6 * PAGE);
	*shared = 1;
	await_checkpoint();
	madvise(pages, 2 * PAGE, MADV_DONTNEED);
	madvise(pages + 2 * PAGE, PAGE, MADV_FREE);
	madvise(shared, PAGE, MADV_REMOVE);
	munmap(pages + 3 * PAGE, PAGE);
	assert(madvise(pages + 3 * PAGE, 2 * PAGE, MADV_DONTNEED) < 0);
	int self = syscall(SYS_pidfd_open, getpid(), 0);
	int is_gone = syscall(SYS_process_madvise, self, &last, 1, MADV_DONTNEED, 0) == PAGE;
	memset(pages + PAGE, 1, PAGE);

	for (int i = 0; i < 2; i++) {
		assert(!pages[0] && pages[PAGE] && !pages[4 * PAGE] && !*shared);
		assert(pages[5 * PAGE] == !is_gone);
		await_checkpoint();
	}
	free_in_vain();
}

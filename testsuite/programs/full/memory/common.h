/* These programs check what they read, so a replay that has a wrong byte takes another branch. */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* With BACKTRAIL_CHECKPOINT_MS=1 one is then due, and is taken at this call, which stops. */
static inline void await_checkpoint(void)
{
	usleep(2000);
	mremap(NULL, 0, 0, 0);
}

static inline char *map(void *address, long pages, int protection, int flags, int fd)
{
	char *mapped = mmap(address, pages * PAGE, protection, flags, fd, 0);

	assert(mapped != MAP_FAILED);
	return mapped;
}

/* Its first page is full of 'a', its second of 'b', and so on. */
static inline int make_open_file(const char *name, int pages)
{
	int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
	char page[PAGE];

	for (int i = 0; i < pages; i++)
		assert(write(fd, memset(page, 'a' + i, PAGE), PAGE) == PAGE);
	return fd;
}

/* The same, with nobody left who could write it. */
static inline int make_file(const char *name, int pages)
{
	close(make_open_file(name, pages));
	chmod(name, 0400);
	return open(name, O_RDONLY);
}

/* Instructions that a test expects to be verified, on either side of a loss. */
static inline void work(void)
{
	await_checkpoint();
	for (volatile int i = 0; i < 100000; i++)
		continue;
	await_checkpoint();
}

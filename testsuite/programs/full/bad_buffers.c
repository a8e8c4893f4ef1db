/* Calls that meet a bad page, so that the recorder's look at their buffers faults too. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	ROUNDS = 20,
};

static void *idle(void *unused)
{
	return NULL;
}

static void report(long result)
{
	printf("%ld ", result < 0 ? -errno : result);
}

/* With an argument it has had a second thread, so that its calls get scratch memory. */
int main(int argc, char **argv)
{
	char *good =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *bad = good + PAGE;
	int fd = open(argv[0], O_RDONLY);
	pthread_t thread;

	mprotect(bad, PAGE, PROT_NONE);
	if (argc > 1) {
		pthread_create(&thread, NULL, idle, NULL);
		pthread_join(thread, NULL);
	}
	for (int round = 0; round < ROUNDS; round++) {
		report(syscall(SYS_read, fd, bad, 10));
		report(syscall(SYS_read, fd, bad - 64, 200));
		report(syscall(SYS_readv, fd, &(struct iovec){ bad - 64, 200 }, 1));
		report(syscall(SYS_readv, fd, bad, 1));
		report(syscall(SYS_fstat, fd, bad - 16));
		report(syscall(SYS_poll, bad, 1, 0));
	}
	return 0;
}

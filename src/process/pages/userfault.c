#include "src/process/pages/userfault.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "src/process/inject.h"

/* The descriptor belongs to the address space that made it, whoever holds it afterwards. */
int userfault_open(struct task *task, int flags, uint64_t features)
{
	struct uffdio_api api = { .api = UFFD_API, .features = features };
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, task->process->pid, 0);
	if (pidfd < 0 || !inject_is_allowed(task, &(struct syscall){ .number = SYS_close }, 1))
		return -1;

	uint64_t theirs;
	struct bkt_error *error =
		INJECT(task, &theirs, SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | flags);
	if (error) {
		error_free(error);
		return -1;
	}
	int ours = (int)syscall(SYS_pidfd_getfd, pidfd, theirs, 0);
	error_free(INJECT(task, NULL, SYS_close, theirs));
	if (ours >= 0 && ioctl(ours, UFFDIO_API, &api) < 0) {
		close(ours);
		return -1;
	}
	return ours;
}

static struct uffdio_range kernel_range(struct page_range range)
{
	return (struct uffdio_range){ range.start, range.end - range.start };
}

bool userfault_register(int fd, struct page_range range)
{
	struct uffdio_register request = { kernel_range(range), UFFDIO_REGISTER_MODE_WP };

	return ioctl(fd, UFFDIO_REGISTER, &request) == 0;
}

void userfault_unregister(int fd, struct page_range range)
{
	struct uffdio_range request = kernel_range(range);

	ioctl(fd, UFFDIO_UNREGISTER, &request);
}

void userfault_wake(int fd, struct page_range range)
{
	struct uffdio_range request = kernel_range(range);

	ioctl(fd, UFFDIO_WAKE, &request);
}

bool userfault_protect(int fd, struct page_range range, bool on)
{
	struct uffdio_writeprotect request = { kernel_range(range),
					       on ? UFFDIO_WRITEPROTECT_MODE_WP : 0 };

	if (ioctl(fd, UFFDIO_WRITEPROTECT, &request) == 0)
		return true;
	/* The mapping has gone, and a thread that waits is to find that out. */
	if (!on)
		userfault_wake(fd, range);
	return false;
}

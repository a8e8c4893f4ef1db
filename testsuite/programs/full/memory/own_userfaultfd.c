/* Registers a page with a userfaultfd of its own, after we have begun to track it. */
#include "common.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

int main(void)
{
	char *pages = map(NULL, 2, READ_WRITE, ANONYMOUS, -1);
	struct uffdio_api api = { UFFD_API };
	struct uffdio_register range = { { (long)pages, 2 * PAGE }, UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_copy copy = { .dst = (long)pages + PAGE, .src = (long)pages, .len = PAGE };

	*pages = 1;
	await_checkpoint();
	int fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	if (fd < 0)
		return 0;
	assert(ioctl(fd, UFFDIO_API, &api) == 0 && ioctl(fd, UFFDIO_REGISTER, &range) == 0);
	assert(ioctl(fd, UFFDIO_COPY, &copy) == 0 && pages[PAGE] == 1);
	*pages = 2;
	await_checkpoint();
	assert(pages[0] == 2 && pages[PAGE] == 1);
}

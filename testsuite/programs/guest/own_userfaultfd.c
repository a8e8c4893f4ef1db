/* Registers a page of writable code that has run with a userfaultfd of its own, where it may. */
#include "check.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

static int fd;

/* The descriptor is older than a recording that begins here. */
void __attribute__((noinline)) use_descriptor(void)
{
	uint8_t *page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	struct uffdio_register request = { { (uintptr_t)page, PAGE },
					   UFFDIO_REGISTER_MODE_MISSING };

	write_function(page, 1);
	CHECK(call(page) == 1);
	CHECK(fd < 0 || ioctl(fd, UFFDIO_REGISTER, &request) == 0);
	write_function(page, 2);
	CHECK(call(page) == 2);
}

int main(void)
{
	fd = syscall(SYS_userfaultfd, O_CLOEXEC);
	CHECK(fd < 0 || ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0);
	use_descriptor();
	return 0;
}

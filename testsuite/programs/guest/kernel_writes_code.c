/* The kernel writes to code that has run, in each way that it can, and that code runs again. */
#include "check.h"

#include <fcntl.h>
#include <sys/uio.h>

#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

static uint8_t code[6];

static void by_read(uint8_t *page)
{
	int fds[2];

	CHECK(pipe(fds) == 0 && write(fds[1], code, sizeof(code)) == sizeof(code));
	CHECK(read(fds[0], page, sizeof(code)) == sizeof(code));
}

/* The call is made from the page itself, and returns into what it has read. */
static void by_own_read(uint8_t *page)
{
	/* mov [rsi], dl; xor eax, eax; syscall */
	static const uint8_t reads[] = { 0x88, 0x16, 0x31, 0xc0, 0x0f, 0x05 };
	int (*function)(int, void *, size_t) = (void *)(page + 64);
	int fds[2];

	memcpy(function, reads, sizeof(reads));
	CHECK(pipe(fds) == 0 && write(fds[1], code, sizeof(code)) == sizeof(code));
	CHECK(function(fds[0], page + 64 + sizeof(reads), sizeof(code)) == code[1]);
	memcpy(page, code, sizeof(code));
}

static void by_vector(uint8_t *page)
{
	struct iovec from = { code, sizeof(code) }, to = { page, sizeof(code) };

	/* A container may forbid it. */
	if (process_vm_writev(getpid(), &from, 1, &to, 1, 0) != sizeof(code)) {
		CHECK(errno == EPERM);
		by_read(page);
	}
}

static void by_offset(uint8_t *page)
{
	CHECK(pwrite(open("/proc/self/mem", O_RDWR), code, sizeof(code), (off_t)page) ==
	      sizeof(code));
}

static void by_seek(uint8_t *page)
{
	int fd = open("/proc/self/mem", O_RDWR);

	CHECK(lseek(fd, (off_t)page, SEEK_SET) == (off_t)page && call(page) == code[1] - 1);
	CHECK(write(fd, code, sizeof(code)) == sizeof(code));
}

int main(int argc, char **argv)
{
	void (*const ways[])(uint8_t *) = { by_read, by_vector, by_own_read,
					    argc > 1 ? by_seek : by_offset };

	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
		uint8_t *page = map_page(NULL, RWX);

		write_function(page, 1);
		for (int value = 2; value <= 3; value++) {
			CHECK(call(page) == value - 1);
			write_function(code, value);
			ways[i](page);
			CHECK(call(page) == value);
		}
	}
	return 0;
}

/* Linux's AIO reads into a variable and onto the stack. */
#include "common.h"

#include <linux/aio_abi.h>
#include <sys/uio.h>

static unsigned long variable;

int main(void)
{
	int fd = make_open_file("data", 0);
	unsigned long stored[] = { random_word(), random_word(), random_word() };
	unsigned long local[2];
	struct iovec parts[] = { { &local[1], 8 }, { &local[0], 8 } };
	struct iocb one = { .aio_fildes = fd, .aio_buf = (long)&variable, .aio_nbytes = 8 };
	struct iocb two = { .aio_fildes = fd, .aio_buf = (long)parts, .aio_nbytes = 2 };
	struct iocb *requests[] = { &one, &two };
	struct io_event events[2];
	aio_context_t context = 0;

	two.aio_lio_opcode = IOCB_CMD_PREADV;
	two.aio_offset = 8;
	assert(write(fd, stored, sizeof(stored)) == sizeof(stored));
	if (syscall(SYS_io_setup, 4, &context) < 0)
		return SKIPPED;
	assert(syscall(SYS_io_submit, context, 2, requests) == 2);
	await_checkpoint();
	assert(syscall(SYS_io_getevents, context, 2, 2, events, NULL) == 2);
	assert(variable == stored[0] && local[1] == stored[1] && local[0] == stored[2]);
	saw(variable);
	saw(local[0]);
	syscall(SYS_io_destroy, context);
}

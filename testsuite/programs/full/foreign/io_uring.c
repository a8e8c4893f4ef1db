/*
 * io_uring fills buffers while the program polls its ring, with no call. An argument varies that:
 * "polled" has the kernel poll for requests too, "registered" and "duplicated" name the ring in
 * other ways, and "large" has so much memory that it is copied while the program runs.
 */
#include "common.h"

#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/uio.h>

static struct io_uring_params parameters;
static int ring;
static char *queues;
static struct io_uring_sqe *entries;
static int ends[2];
static unsigned long variable;

#define USE_REGISTERED_RING (1U << 31)
#define FIELD(offset) ((volatile unsigned *)(queues + parameters.offset))

static void submit(struct io_uring_sqe request)
{
	unsigned index = *FIELD(sq_off.tail) % parameters.sq_entries;

	request.fd = request.fd ?: ends[0];
	entries[index] = request;
	FIELD(sq_off.array)[index] = index;
	++*FIELD(sq_off.tail);
	assert(syscall(SYS_io_uring_enter, ring, 1, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0) == 1);
}

static void take_completion(void)
{
	struct io_uring_cqe *all = (void *)FIELD(cq_off.cqes);

	while (*FIELD(cq_off.head) == *FIELD(cq_off.tail))
		usleep(100);
	assert(all[*FIELD(cq_off.head) % parameters.cq_entries].res >= 0);
	++*FIELD(cq_off.head);
}

/* The word comes from another process, once the request has waited across a checkpoint. */
static void receive(struct io_uring_sqe request, volatile unsigned long *word)
{
	*word = 1;
	submit(request);
	await_checkpoint();
	saw(*word);
	if (fork() == 0)
		_exit(write(ends[1], &(unsigned long){ random_word() }, 8) != 8);
	take_completion();
	saw(*word);
	wait(NULL);
}

/* From then on liburing names the ring by the index that this gives. */
static int register_ring(void)
{
	struct io_uring_rsrc_update update = { .offset = -1, .data = ring };

	if (syscall(SYS_io_uring_register, ring, IORING_REGISTER_RING_FDS, &update, 1) != 1)
		exit(SKIPPED);
	return update.offset;
}

static void receive_into_buffer_ring(int name, unsigned flags)
{
	unsigned long *word = (void *)map(NULL, 1, READ_WRITE, ANONYMOUS, -1);
	struct io_uring_buf *buffers = (void *)map(NULL, 1, READ_WRITE, ANONYMOUS, -1);
	struct io_uring_buf_reg listed = { (long)buffers, 1, 2 };

	if (syscall(SYS_io_uring_register, name, IORING_REGISTER_PBUF_RING | flags, &listed, 1) < 0)
		return;
	buffers[0] = (struct io_uring_buf){ (long)word, 8, .resv = 1 };
	receive((struct io_uring_sqe){ IORING_OP_RECV, IOSQE_BUFFER_SELECT, .buf_group = 2 }, word);
}

/* Only the kernel writes the page of WORD, which it has pinned. */
static void receive_while_copied(unsigned long *word)
{
	map(NULL, 8192, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1);
	/* An eighth of the test's window, so that the next checkpoint is kept. */
	for (volatile int i = 0; i < 25000; i++)
		continue;
	for (int i = 0; i < 100; i++) {
		assert(write(ends[1], &(unsigned long){ random_word() }, 8) == 8);
		submit((struct io_uring_sqe){ IORING_OP_READ_FIXED, .addr = (long)word, .len = 8 });
		take_completion();
		await_checkpoint();
	}
	saw(*word);
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";
	unsigned long local;
	unsigned long *heap = aligned_alloc(PAGE, PAGE);
	struct iovec part = { heap, 8 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &local, 8 }, .msg_iovlen = 1 };

	parameters.flags = strcmp(way, "polled") == 0 ? IORING_SETUP_SQPOLL : 0;
	ring = syscall(SYS_io_uring_setup, 4, &parameters);
	if (ring < 0)
		return SKIPPED;
	queues = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	entries = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	assert(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &part, 1) == 0);
	if (strcmp(way, "large") == 0) {
		receive_while_copied(heap);
		return 0;
	}

	receive((struct io_uring_sqe){ IORING_OP_READ, .addr = (long)&variable, .len = 8 },
		&variable);
	receive((struct io_uring_sqe){ IORING_OP_RECVMSG, .addr = (long)&message }, &local);
	receive((struct io_uring_sqe){ IORING_OP_READV, .addr = (long)&part, .len = 1 }, heap);
	receive((struct io_uring_sqe){ IORING_OP_READ_FIXED, .addr = (long)heap, .len = 8 }, heap);

	submit((struct io_uring_sqe){ IORING_OP_PROVIDE_BUFFERS, .fd = 1, .addr = (long)&heap[1],
				      .len = 8, .buf_group = 1 });
	take_completion();
	receive((struct io_uring_sqe){ IORING_OP_RECV, IOSQE_BUFFER_SELECT, .buf_group = 1 },
		&heap[1]);
	if (strcmp(way, "registered") == 0)
		receive_into_buffer_ring(register_ring(), USE_REGISTERED_RING);
	else if (strcmp(way, "duplicated") == 0)
		receive_into_buffer_ring(dup(ring), 0);
	else
		receive_into_buffer_ring(ring, 0);
	await_checkpoint();
	saw(variable);
}

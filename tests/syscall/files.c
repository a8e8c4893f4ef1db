/* Calls on files, pipes and terminals. */
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/syscall/rig.h"

enum {
	/* More than any structure needs, so that a row with too small a size is caught. */
	ROOMY = 512,
	BAD_FD = 999,

	SYS_new_cachestat = 451,
	SYS_new_statmount = 457,
	SYS_new_listmount = 458,
	SYS_new_getxattrat = 464,
	SYS_new_listxattrat = 465,
	SYS_new_file_getattr = 468,
};

struct pipe {
	int out;
	int in;
};

static struct pipe pipe_with(const char *text)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], text, strlen(text)), strlen(text));
	return (struct pipe){ ends[0], ends[1] };
}

static struct iovec *three_buffers(void)
{
	struct iovec iovecs[] = { { rig_buffer(7), 7 }, { NULL, 0 }, { rig_buffer(600), 600 } };

	return rig_copy(iovecs, sizeof(iovecs));
}

static void reading(void)
{
	int fd = rig_file("file", 5000);

	SAME(SUCCEEDS, read, fd, rig_buffer(100), 100);
	rig_assert_noted(100);
	rig_assert_handling(HANDLING_BLOCKING, HANDLING_BLOCKING);
	SAME(SUCCEEDS, read, fd, NULL, 0);
	SAME(SUCCEEDS, readv, fd, three_buffers(), 3);
	rig_assert_noted(607);
	SAME(SUCCEEDS, read, fd, rig_buffer(9000), 9000);
	rig_assert_noted(5000 - 707);
	SAME(SUCCEEDS, read, fd, rig_buffer(100), 100);
	rig_assert_noted(0);
	SAME(SUCCEEDS, pread64, fd, rig_buffer(100), 100, 4990);
	SAME(SUCCEEDS, preadv, fd, three_buffers(), 3, 4997);
	SAME(SUCCEEDS, preadv2, fd, three_buffers(), 3, 4990);
	SAME(SUCCEEDS, readv, fd, NULL, 0);
	SAME(-EBADF, read, BAD_FD, rig_buffer(100), 100);
	rig_assert_noted(0);
	SAME(-EINVAL, readv, fd, three_buffers(), -1);
	rig_interrupt_next();
	SAME(-EINTR, read, pipe_with("").out, rig_buffer(100), 100);
	rig_interrupt_next();
	SAME(-EINTR, readv, pipe_with("").out, three_buffers(), 3);
}

static void reading_more_than_fits(void)
{
	int fd = rig_file("file", RIG_SCRATCH_SIZE + 100);
	char *buffer = rig_buffer(RIG_SCRATCH_SIZE + 1);
	struct iovec *halves = rig_copy(
		(struct iovec[]){ { buffer, RIG_SCRATCH_SIZE / 2 },
				  { buffer + RIG_SCRATCH_SIZE / 2, RIG_SCRATCH_SIZE / 2 } },
		2 * sizeof(*halves));

	SAME(SUCCEEDS, read, fd, buffer, RIG_SCRATCH_SIZE + 1);
	rig_assert_handling(HANDLING_IN_PLACE, HANDLING_BLOCKING);
	SAME(SUCCEEDS, preadv, fd, halves, 2, 1);
	rig_assert_handling(HANDLING_IN_PLACE, HANDLING_BLOCKING);
}

static void reading_into_bad_memory(void)
{
	int fd = rig_file("file", 5000);
	int pipe = pipe_with("The bytes that do not fit must stay in the pipe.").out;

	SAME(-EFAULT, read, fd, NULL, 10);
	SAME(-EFAULT, read, fd, rig_before_bad_page(0), 10);
	SAME(EITHER, read, fd, rig_before_bad_page(64), 200);
	SAME(-EFAULT, read, pipe, rig_before_bad_page(16), 200);
	SAME(-EFAULT, readv, pipe, WATCHED(struct iovec, rig_before_bad_page(16), 200), 1);
	SAME(-EFAULT, readv, pipe, rig_before_bad_page(0), 1);
	assert_true(SAME(SUCCEEDS, read, pipe, rig_buffer(200), 200) > 0);
	/* The pipe holds two pieces, of which the first fits and the second is cut short. */
	struct pipe pieces = pipe_with("");

	assert_int_equal(splice(fd, &(loff_t){ 0 }, pieces.in, NULL, 10, 0), 10);
	assert_int_equal(splice(fd, &(loff_t){ 0 }, pieces.in, NULL, 200, 0), 200);
	SAME(SUCCEEDS, read, pieces.out, rig_before_bad_page(100), 300);
	VARYING(-EFAULT, fstat, fd, rig_before_bad_page(64));
	SAME(-EFAULT, pipe, rig_before_bad_page(4));
	SAME(-EFAULT, poll, rig_before_bad_page(0), 1, 0);
}

/* The kernel clears the part of the buffer that lies beyond the end of the file. */
static void reading_directly(void)
{
	enum {
		SIZE = 4 * RIG_PAGE_SIZE
	};
	close(rig_file("file", RIG_PAGE_SIZE + 100));
	int fd = open("file", O_RDONLY | O_DIRECT);

	if (fd < 0)
		return;
	SAME(SUCCEEDS, pread64, fd, rig_aligned_buffer(RIG_PAGE_SIZE), RIG_PAGE_SIZE, 0);
	SAME(EITHER, pread64, fd, (char *)rig_aligned_buffer(SIZE) + 1, RIG_PAGE_SIZE, 0);
	VARYING(SUCCEEDS, pread64, fd, rig_aligned_buffer(SIZE), SIZE, 0);
	VARYING(SUCCEEDS, preadv, fd, WATCHED(struct iovec, rig_aligned_buffer(SIZE), SIZE), 1, 0);
}

static void copying(void)
{
	int from = rig_file("from", 1000);
	int to = rig_file("to", 0);
	struct pipe pipe = pipe_with("some text");

	SAME(SUCCEEDS, write, to, rig_buffer(10), 10);
	SAME(SUCCEEDS, writev, to, three_buffers(), 3);
	SAME(SUCCEEDS, sendfile, to, from, WATCHED(loff_t, 250), 100);
	SAME(SUCCEEDS, sendfile, to, from, NULL, 100);
	SAME(-EBADF, sendfile, BAD_FD, from, WATCHED(loff_t, 5), 100);
	SAME(EITHER, copy_file_range, from, WATCHED(loff_t, 1), to, WATCHED(loff_t, 2), 300);
	SAME(SUCCEEDS, splice, from, WATCHED(loff_t, 3), pipe.in, NULL, 300);
	SAME(SUCCEEDS, splice, pipe.out, NULL, to, WATCHED(loff_t, 4), 5);
	SAME(SUCCEEDS, vmsplice, pipe.out, three_buffers(), 3);
	SAME(SUCCEEDS, vmsplice, pipe.in, three_buffers(), 3);
}

static void names_and_attributes(void)
{
	int fd = rig_file("file", 10);
	struct file_handle *handle = rig_buffer(ROOMY);

	assert_int_equal(symlink("the target", "link"), 0);
	VARYING(SUCCEEDS, stat, "file", rig_buffer(ROOMY));
	rig_assert_handling(HANDLING_QUICK, HANDLING_QUICK);
	SAME(-ENOENT, stat, "missing", rig_buffer(ROOMY));
	rig_assert_noted(0);
	VARYING(SUCCEEDS, lstat, "link", rig_buffer(ROOMY));
	VARYING(SUCCEEDS, fstat, fd, rig_buffer(ROOMY));
	VARYING(SUCCEEDS, newfstatat, AT_FDCWD, "file", rig_buffer(ROOMY));
	VARYING(SUCCEEDS, statx, AT_FDCWD, "file", 0, STATX_ALL, rig_buffer(ROOMY));
	VARYING(SUCCEEDS, statfs, ".", rig_buffer(ROOMY));
	VARYING(SUCCEEDS, fstatfs, fd, rig_buffer(ROOMY));
	SAME(SUCCEEDS, readlink, "link", rig_buffer(ROOMY), ROOMY);
	SAME(SUCCEEDS, readlinkat, AT_FDCWD, "link", rig_buffer(ROOMY), 3);
	VARYING(SUCCEEDS, getcwd, rig_buffer(RIG_PAGE_SIZE), RIG_PAGE_SIZE);
	SAME(-ERANGE, getcwd, rig_buffer(2), 2);
	VARYING(SUCCEEDS, getdents, open(".", O_RDONLY), rig_buffer(ROOMY), ROOMY);
	VARYING(SUCCEEDS, getdents64, open(".", O_RDONLY), rig_buffer(ROOMY), 60);
	SAME(-EINVAL, getdents64, open(".", O_RDONLY), rig_buffer(ROOMY), 10);
	SAME(SUCCEEDS, pipe, rig_buffer(ROOMY));
	SAME(SUCCEEDS, pipe2, rig_buffer(ROOMY), O_CLOEXEC);
	/* The first call fails, and stores the size for the second. */
	handle->handle_bytes = 0;
	VARYING(EITHER, name_to_handle_at, AT_FDCWD, "file", handle, rig_buffer(ROOMY));
	VARYING(EITHER, name_to_handle_at, AT_FDCWD, "file", handle, rig_buffer(ROOMY));
	VARYING(EITHER, new_cachestat, fd, (uint64_t[2]){ 0 }, rig_buffer(ROOMY));
	VARYING(EITHER, new_file_getattr, AT_FDCWD, "file", rig_buffer(ROOMY), 64);
}

static void mounts(void)
{
	struct {
		uint32_t size;
		uint32_t spare;
		uint64_t id;
		uint64_t parameter;
	} request = { sizeof(request), .id = UINT64_MAX };
	uint64_t *ids = rig_buffer(ROOMY);

	if (VARYING(EITHER, new_listmount, &request, ids, 3) <= 0)
		return;
	request.id = ids[0];
	request.parameter = UINT8_MAX;
	VARYING(EITHER, new_statmount, &request, rig_buffer(RIG_PAGE_SIZE), RIG_PAGE_SIZE);
}

static void extended_attributes(void)
{
	static const char name[] = "user.colour";
	int fd = rig_file("file", 10);
	struct {
		void *value;
		uint32_t size;
		uint32_t flags;
	} args = { rig_buffer(ROOMY), ROOMY };

	if (fsetxattr(fd, name, "magenta", 7, 0) != 0)
		return;
	SAME(SUCCEEDS, getxattr, "file", name, rig_buffer(ROOMY), ROOMY);
	SAME(SUCCEEDS, getxattr, "file", name, rig_before_bad_page(0), 0);
	SAME(-ERANGE, getxattr, "file", name, rig_buffer(ROOMY), 2);
	SAME(SUCCEEDS, lgetxattr, "file", name, rig_buffer(ROOMY), ROOMY);
	SAME(SUCCEEDS, fgetxattr, fd, name, rig_buffer(ROOMY), ROOMY);
	SAME(SUCCEEDS, listxattr, "file", rig_buffer(ROOMY), ROOMY);
	SAME(SUCCEEDS, llistxattr, "file", rig_buffer(ROOMY), ROOMY);
	SAME(SUCCEEDS, flistxattr, fd, rig_buffer(ROOMY), ROOMY);
	SAME(EITHER, new_getxattrat, AT_FDCWD, "file", 0, name, &args, sizeof(args));
	SAME(EITHER, new_listxattrat, AT_FDCWD, "file", 0, rig_buffer(ROOMY), ROOMY);
}

static void file_controls(void)
{
	static const int queries[] = { F_GETFD,     F_GETFL,       F_GETOWN,
				       F_GETOWN_EX, F_GETSIG,      F_GETLEASE,
				       F_GET_SEALS, F_GET_RW_HINT, F_GETPIPE_SZ };
	static const unsigned requests[] = {
		FIONREAD,          FIOQSIZE,          FIGETBSZ, FS_IOC_GETFLAGS, FS_IOC_GETVERSION,
		FS_IOC_FSGETXATTR, FS_IOC_GETFSLABEL, TCGETS,   BLKGETSIZE64
	};
	int fd = rig_file("file", 5000);
	int other = open("file", O_RDWR);
	struct fiemap *map = rig_buffer(ROOMY);

	for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
		SAME(EITHER, fcntl, fd, queries[i], rig_buffer(ROOMY));
	SAME(SUCCEEDS, fcntl, fd, F_OFD_SETLK, WATCHED(struct flock, F_WRLCK, .l_len = 9));
	SAME(SUCCEEDS, fcntl, other, F_GETLK, WATCHED(struct flock, F_RDLCK));
	SAME(SUCCEEDS, fcntl, other, F_OFD_GETLK, WATCHED(struct flock, F_RDLCK));
	rig_interrupt_next();
	SAME(-EINTR, fcntl, other, F_OFD_SETLKW, WATCHED(struct flock, F_RDLCK));
	rig_assert_handling(HANDLING_BLOCKING, HANDLING_BLOCKING);

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		VARYING(EITHER, ioctl, fd, requests[i], rig_buffer(ROOMY));
	*map = (struct fiemap){ .fm_length = FIEMAP_MAX_OFFSET, .fm_extent_count = 1 };
	VARYING(EITHER, ioctl, fd, FS_IOC_FIEMAP, map);
}

static void terminal_controls(void)
{
	static const unsigned requests[] = { TCGETS,   TCGETA,        TIOCGWINSZ,   TIOCGPGRP,
					     TIOCGPTN, TIOCGPKT,      TIOCGPTLCK,   TIOCGDEV,
					     TIOCGETD, TIOCGEXCL,     TIOCGSOFTCAR, TIOCOUTQ,
					     FIONREAD, TIOCGLCKTRMIOS };
	int fd = posix_openpt(O_RDWR | O_NOCTTY);
	void *settings = rig_buffer(ROOMY);

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		VARYING(SUCCEEDS, ioctl, fd, requests[i], rig_buffer(ROOMY));
	SAME(SUCCEEDS, ioctl, fd, TCGETS, settings);
	SAME(SUCCEEDS, ioctl, fd, TCSETSW, settings);
	SAME(SUCCEEDS, ioctl, fd, TIOCSWINSZ, WATCHED(struct winsize, 24, 80));
	/* The kernel looks only at the low half of the request. */
	SAME(SUCCEEDS, ioctl, fd, TIOCGWINSZ | ~0ul << 32, rig_buffer(ROOMY));
}

static struct pollfd *poll_set(int first, int second)
{
	struct pollfd set[] = { { first, POLLIN, -1 }, { -1, POLLIN, -1 }, { second, POLLIN, -1 } };

	return rig_copy(set, sizeof(set));
}

static void forget_descriptor(void *entry)
{
	((struct pollfd *)entry)->fd = -1;
}

static void polling(void)
{
	int ready = pipe_with("text").out;
	int idle = pipe_with("").out;
	struct pollfd *set = poll_set(ready, idle);

	SAME(SUCCEEDS, poll, poll_set(ready, idle), 3, -1);
	SAME(SUCCEEDS, poll, poll_set(idle, BAD_FD), 3, 0);
	SAME(SUCCEEDS, poll, NULL, 0, 0);
	SAME(SUCCEEDS, ppoll, poll_set(idle, idle), 3, WATCHED(struct timespec, 0, 1000));
	VARYING(SUCCEEDS, ppoll, poll_set(idle, ready), 3, WATCHED(struct timespec, 9));
	rig_interrupt_next();
	SAME(-EINTR, poll, poll_set(idle, idle), 3, -1);
	rig_interrupt_next();
	VARYING(-EINTR, ppoll, poll_set(idle, idle), 3, WATCHED(struct timespec, 9));
	rig_meanwhile(forget_descriptor, &set[2]);
	SAME(SUCCEEDS, poll, set, 3, -1);
	assert_int_equal(set[2].fd, -1);
}

static fd_set *set_of(int first, int second)
{
	fd_set *set = WATCHED(fd_set, { 0 });

	FD_SET(first, set);
	FD_SET(second, set);
	return set;
}

static void selecting(void)
{
	struct pipe ready = pipe_with("text");
	int idle = pipe_with("").out;
	int high = dup2(idle, 130);
	fd_set *twice = set_of(ready.out, idle);

	SAME(SUCCEEDS, select, high + 1, set_of(ready.out, high), set_of(ready.in, idle),
	     set_of(idle, high), NULL);
	SAME(SUCCEEDS, select, FD_SETSIZE, set_of(idle, high), NULL, NULL,
	     WATCHED(struct timeval, 0, 10));
	SAME(SUCCEEDS, select, idle + 1, twice, NULL, twice, NULL);
	SAME(-EINVAL, select, -1, set_of(idle, high), NULL, NULL, NULL);
	/* The kernel stops at the size of its own table, which is smaller than a set. */
	SAME(SUCCEEDS, select, 8 * FD_SETSIZE, set_of(ready.out, high), NULL, NULL, NULL);
	VARYING(SUCCEEDS, pselect6, high + 1, set_of(ready.out, high), NULL, NULL,
		WATCHED(struct timespec, 9));
	rig_interrupt_next();
	VARYING(-EINTR, select, high + 1, set_of(idle, high), NULL, NULL,
		WATCHED(struct timeval, 9));
}

static void waiting_for_events(void)
{
	int epoll = epoll_create1(0);
	struct epoll_event event = { EPOLLIN, { .u64 = UINT64_MAX } };

	rig_interrupt_next();
	SAME(-EINTR, epoll_wait, epoll, rig_buffer(ROOMY), 8, -1);
	SAME(SUCCEEDS, epoll_ctl, epoll, EPOLL_CTL_ADD, eventfd(1, 0), &event);
	SAME(SUCCEEDS, epoll_ctl, epoll, EPOLL_CTL_ADD, eventfd(1, 0), &event);
	SAME(SUCCEEDS, epoll_wait, epoll, rig_buffer(ROOMY), 8, -1);
	rig_assert_noted(2 * sizeof(event));
	SAME(SUCCEEDS, epoll_pwait, epoll, rig_buffer(ROOMY), 1, -1);
	SAME(EITHER, epoll_pwait2, epoll, rig_buffer(ROOMY), 8, NULL);
	SAME(-EINVAL, epoll_wait, epoll, rig_buffer(ROOMY), -1, -1);
}

int run_file_scenarios(void)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(reading),
		SCENARIO(reading_more_than_fits),
		SCENARIO(reading_into_bad_memory),
		SCENARIO(reading_directly),
		SCENARIO(copying),
		SCENARIO(names_and_attributes),
		SCENARIO(mounts),
		SCENARIO(extended_attributes),
		SCENARIO(file_controls),
		SCENARIO(terminal_controls),
		SCENARIO(polling),
		SCENARIO(selecting),
		SCENARIO(waiting_for_events),
	};

	return cmocka_run_group_tests_name("files", tests, NULL, NULL);
}

/* A signal that is ignored, which wakes only a traced thread, makes no call fail. */
#include "check.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

static void signal_soon(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGWINCH };
	struct itimerspec soon = { .it_value.tv_nsec = 15 * 1000 * 1000 };
	timer_t timer;

	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &soon, NULL) == 0);
}

#define TIMES_OUT(call)                                                                            \
	do {                                                                                       \
		signal_soon();                                                                     \
		CHECK((call) < 0 && errno == EAGAIN);                                              \
	} while (0)

int main(int argc, char **argv)
{
	static char bytes[16 * PAGE];
	struct iovec part = { bytes, 1 };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &part, .msg_iovlen = 1 } };
	struct timeval patience = { .tv_usec = 50 * 1000 };
	int file = open(argv[0], O_RDONLY);
	int ends[2], pipe_ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && pipe(pipe_ends) == 0);
	setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	while (send(ends[0], bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		continue;

	TIMES_OUT(read(ends[0], bytes, 1));
	TIMES_OUT(preadv2(ends[0], &part, 1, -1, 0));
	TIMES_OUT(pwritev2(ends[0], &part, 1, -1, 0));
	TIMES_OUT(sendmmsg(ends[0], &message, 1, 0));
	TIMES_OUT(sendfile(ends[0], file, NULL, 1));
	TIMES_OUT(splice(ends[0], NULL, pipe_ends[1], NULL, 1, 0));
	return 0;
}

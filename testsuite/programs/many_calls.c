/* Makes system calls of many shapes, for comparing with strace. The tests find lines by their tags.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static int ends[2];

static void on_signal(int number)
{
}

static void use_files(void)
{
	static const char awkward[] = "\033[2J\"\\\n\0001\377 is longer than what strace shows";
	struct iovec parts[] = { { "gathered ", 9 }, { "in two\n", 7 } };
	struct stat status;
	char buffer[64];

	open("absent\033]0;\n", O_RDONLY | O_CLOEXEC); /* absent */

	int file = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600);
	write(file, awkward, sizeof(awkward));
	writev(file, parts, 2); /* gathered */
	lseek(file, 0, SEEK_SET);
	read(file, buffer, 8);
	readv(file, (struct iovec[]){ { buffer, 3 }, { buffer + 3, 4 } }, 2);
	fstat(file, &status);
	write(file, (void *)8, 1);
	close(file);
	access("file", R_OK | W_OK);
	symlink("file", "link");
	readlink("link", buffer, sizeof(buffer));
	unlink("link");
	unlink("file");
	syscall(SYS_close, 99); /* by number */
}

static void *answer(void *unused)
{
	struct iovec part = { "from a thread", 13 };

	nanosleep(&(struct timespec){ 0, 1000000 }, NULL);
	sendmsg(ends[1], &(struct msghdr){ .msg_iov = &part, .msg_iovlen = 1 }, 0); /* thread */
	return NULL;
}

static void use_sockets(void)
{
	struct sockaddr_un nowhere = { AF_UNIX, "absent" };
	pthread_t thread;
	char buffer[64];

	connect(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), (void *)&nowhere, sizeof(nowhere));
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	send(ends[0], "spl", 3, MSG_NOSIGNAL); /* split */
	write(2, "between\n", 8);
	send(ends[0], "it text", 7, 0);
	pthread_create(&thread, NULL, answer, NULL);
	read(ends[0], buffer, sizeof(buffer));
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	use_files();
	use_sockets();
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	raise(SIGWINCH);
	for (int i = 0; i < 2; i++) {
		printf("first line %d\n", i);  /* first */
		printf("second line %d\n", i); /* second */
		fflush(stdout);                /* flush */
	}
	if (argc > 1)
		execv(argv[1], argv + 1);
	printf("never flushed\n");
	return *(volatile int *)8;
}

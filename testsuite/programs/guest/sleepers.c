/*
 * Threads that sleep in different calls, and one that is busy. The first echoes its input, and
 * stops the process by itself when it reads "s".
 */
#include "check.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>

static void *work(void *argument)
{
	struct epoll_event event;
	sem_t never;

	sem_init(&never, 0, 0);
	for (int poll_fd = epoll_create1(0);;) {
		switch ((uintptr_t)argument) {
		case 0:
			pause();
			break;
		case 1:
			CHECK(epoll_wait(poll_fd, &event, 1, -1) == 0);
			break;
		case 2:
			CHECK(usleep(1000) == 0);
			break;
		case 3:
			getppid();
#ifdef PAUSES
			__asm__ volatile(".rept %c0; pause; .endr" : : "i"(PAUSES));
#endif
			break;
		default:
			CHECK(sem_wait(&never) == 0);
		}
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char byte;

	for (long i = 0; i < count_from(argc, argv, 8); i++)
		CHECK(pthread_create(&thread, NULL, work, (void *)i) == 0);
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	while (read(STDIN_FILENO, &byte, 1) == 1) {
		if (byte == 's')
			raise(SIGTSTP);
		CHECK(write(STDOUT_FILENO, &byte, 1) == 1);
	}
	_exit(0);
}

/* Ends the process while other threads make one system call after another. */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	THREADS = 4
};

static void *call_for_ever(void *unused)
{
	for (;;)
		syscall(SYS_getppid);
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, call_for_ever, NULL);
	_exit(0);
}

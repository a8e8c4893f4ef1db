/*
 * The first thread sleeps while the second works and then kills the process. With an argument, it
 * sleeps on a mutex and not in pthread_join.
 */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

volatile long last_written;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int has_started;

static void *work(void *argument)
{
	pthread_mutex_lock(&mutex);
	has_started = 1;
	for (int i = 0; i < 40; i++) {
		for (volatile int j = 0; j < 200000; j++)
			continue;
		usleep(3000);
	}
	last_written = 0x55;
	usleep(3000);
	kill(getpid(), SIGKILL);
	return argument;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	pthread_create(&thread, NULL, work, NULL);
	while (!has_started)
		usleep(100);
	return argc > 1 ? pthread_mutex_lock(&mutex) : pthread_join(thread, NULL);
}

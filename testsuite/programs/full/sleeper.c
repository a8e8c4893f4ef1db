/*
 * The first thread sleeps while the second works and then kills the process. With an argument, it
 * sleeps on a mutex and not in pthread_join.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The word that pthread_join waits on is in the thread's descriptor. */
#define LARGEST_DESCRIPTOR 4096

volatile long last_written;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int has_started;

/* Any other futex is the recorder's, on which the thread waits for its turn. */
static int first_thread_sleeps(void)
{
	FILE *file = fopen("/proc/self/syscall", "r");
	unsigned long word;
	int number;

	if (!file)
		abort();

	int count = fscanf(file, "%d %lx", &number, &word);
	fclose(file);
	return count == 2 && number == SYS_futex &&
	       (word == (unsigned long)&mutex || word - pthread_self() < LARGEST_DESCRIPTOR);
}

static void *work(void *argument)
{
	pthread_mutex_lock(&mutex);
	has_started = 1;
	while (!first_thread_sleeps())
		usleep(100);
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

/*
 * Two threads take turns, through pipes. Each turn prints the time before and after its work. With
 * an argument, the second thread first computes for that long without a system call.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
	TURNS = 3,
	PAUSE_US = 20000,
};

static int to_ping[2], to_pong[2];
static volatile long sum;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void work(void)
{
	sum++;
}

static void compute(long rounds)
{
	while (rounds--)
		sum++;
}

static void take_turn(int from, int to)
{
	char token;

	if (read(from, &token, 1) != 1)
		exit(1);

	/* Long enough for the other thread to be waiting, and on either side of the clock. */
	usleep(PAUSE_US);
	long before = now();
	getppid();
	work();
	getppid();
	dprintf(STDOUT_FILENO, "%ld %ld\n", before, now());
	if (write(to, &token, 1) != 1)
		exit(1);
}

static void *pong(void *rounds)
{
	compute((long)rounds);
	for (int i = 0; i < TURNS; i++)
		take_turn(to_pong[0], to_ping[1]);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (pipe(to_ping) || pipe(to_pong) || write(to_ping[1], "", 1) != 1)
		return 1;
	work();
	pthread_create(&thread, NULL, pong, (void *)(argc > 1 ? atol(argv[1]) : 0));
	for (int i = 0; i < TURNS; i++)
		take_turn(to_ping[0], to_pong[1]);
	pthread_join(thread, NULL);
	work();
	return 0;
}

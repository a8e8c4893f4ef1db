/*
 * Two threads take turns, through pipes. Each turn prints the time before and after its work. With
 * an argument, the second thread first computes for that long without a system call, and the first
 * turn comes in the middle of that. During any other turn, the other thread waits in read().
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	TURNS = 3,
	PAUSE_US = 2000,
};

static int to_ping[2], to_pong[2];
static volatile long sum;
/* For each thread, the file that says which system call it is in. */
static _Atomic int ping_call = -1, pong_call = -1;
static _Atomic bool is_halfway;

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
	for (long left = rounds / 2; left; left--)
		sum++;
	for (is_halfway = rounds != 0; is_halfway;)
		__builtin_ia32_pause();
	for (long left = rounds / 2; left; left--)
		sum++;
}

static int open_own_call(void)
{
	int fd = open("/proc/thread-self/syscall", O_RDONLY);

	if (fd < 0)
		exit(1);
	return fd;
}

static bool is_in_read(int call)
{
	char text[8] = "";
	char *end;

	return pread(call, text, sizeof(text) - 1, 0) > 0 && strtol(text, &end, 10) == SYS_read &&
	       end != text;
}

static void take_turn(int from, int to, const _Atomic int *others_call)
{
	char token;

	if (read(from, &token, 1) != 1)
		exit(1);

	while (!is_halfway && !is_in_read(*others_call))
		usleep(PAUSE_US);
	/* Timestamps that lie close together are merged. */
	usleep(PAUSE_US);

	/* The calls put a timestamp on either side of the work. */
	long before = now();
	getppid();
	work();
	getppid();
	is_halfway = false;
	dprintf(STDOUT_FILENO, "%ld %ld\n", before, now());
	if (write(to, &token, 1) != 1)
		exit(1);
}

static void *pong(void *rounds)
{
	pong_call = open_own_call();
	compute((long)rounds);
	for (int i = 0; i < TURNS; i++)
		take_turn(to_pong[0], to_ping[1], &ping_call);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char token;

	if (pipe(to_ping) || pipe(to_pong) || write(to_ping[1], "", 1) != 1)
		return 1;
	ping_call = open_own_call();
	work();
	pthread_create(&thread, NULL, pong, (void *)(argc > 1 ? atol(argv[1]) : 0));
	for (int i = 0; i < TURNS; i++)
		take_turn(to_ping[0], to_pong[1], &pong_call);
	if (read(to_ping[0], &token, 1) != 1)
		return 1;
	pthread_join(thread, NULL);
	/* A join that need not wait makes no call, and so leaves no timestamp. */
	getppid();
	work();
	return 0;
}

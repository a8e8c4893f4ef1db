/* Calls that fail, are interrupted or write a lot, with and without a second thread. */
#include "../guest/check.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/time.h>
#include <time.h>

#define LARGE (5 << 20)

static char large[LARGE];
static volatile int ticks;

static void on_tick(int signal, siginfo_t *info, void *context)
{
	ticks++;
}

static void *sleep_for_good(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;)
		poll(&(struct pollfd){ .fd = -1 }, 1, 7);
}

static void make_calls(void)
{
	struct timespec remaining = { 0 };
	char *read_only = map_page(NULL, PROT_READ);
	int source = open("/dev/urandom", O_RDONLY);
	int status;
	pid_t child;

	CHECK(read(source, read_only, 8) < 0 && errno == EFAULT);
	CHECK(read(source, large, 100) == 100 && read(source, large, LARGE) > 0);

	/* The timer repeats, since a busy machine may let the first tick come before the sleep. */
	ualarm(20000, 20000);
	CHECK(nanosleep(&(struct timespec){ 100, 0 }, &remaining) < 0 && errno == EINTR);
	CHECK(remaining.tv_sec > 0);
	ualarm(0, 0);

	/* Its SIGCHLD does not end the sleep, but has the kernel restart it. */
	CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){ "true", NULL }, environ) == 0);
	CHECK(nanosleep(&(struct timespec){ 0, 30000000 }, &remaining) == 0);
	CHECK(waitpid(child, &status, 0) == child && status == 0);

	/* Signals that land inside a rep instruction. */
	ualarm(1000, 1000);
	for (int until = ticks + 20; ticks < until;) {
		void *to = large;
		size_t count = LARGE;

		__asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(ticks) : "memory");
	}
	ualarm(0, 0);
}

int main(void)
{
	pthread_t thread;

	handle(SIGALRM, on_tick, SA_RESTART);
	make_calls();
	CHECK(pthread_create(&thread, NULL, sleep_for_good, NULL) == 0);
	usleep(10000);
	make_calls();
	return 0;
}

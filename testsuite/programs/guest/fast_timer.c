/* fast_timer MICROSECONDS TURNS [KIND]: work goes on under a timer, and sees its own signal mask.
 */
#include "check.h"

#include <pthread.h>
#include <sys/time.h>
#include <time.h>

static volatile long ticks;
static volatile int raised;

static void on_tick(int signal, siginfo_t *info, void *context)
{
	CHECK(!sigismember(&((ucontext_t *)context)->uc_sigmask, signal));
	ticks++;
	raised |= info->si_code == SI_TKILL;
}

static void *check_mask(void *unused)
{
	sigset_t mask;

	CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
	CHECK(!sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGRTMIN));
	return NULL;
}

static void make_children(void)
{
	pthread_t thread;
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(check_mask(NULL) != NULL);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK(pthread_create(&thread, NULL, check_mask, NULL) == 0);
	CHECK(pthread_join(thread, NULL) == 0);
}

static void start_timers(long microseconds, int both)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
	struct timespec nanoseconds = { 0, microseconds * 1000 };
	struct timeval period = { 0, microseconds };
	timer_t timer;

	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL) == 0);
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	if (both)
		CHECK(!timer_settime(timer, 0, &(struct itimerspec){ nanoseconds, nanoseconds },
				     0));
}

int main(int argc, char **argv)
{
	const char *kind = argc > 3 ? argv[3] : "";
	int rounds = atol(argv[2]) > 1000 ? 20 : 2;

	handle(SIGALRM, on_tick, SA_RESTART);
	handle(SIGRTMIN, on_tick, SA_RESTART);
	start_timers(atol(argv[1]), strcmp(kind, "two") == 0);
	for (int round = 0; round < rounds; round++) {
		for (volatile long turns = atol(argv[2]) / rounds; turns > 0; turns--)
			continue;
		for (long seen = ticks; ticks == seen;)
			continue;
		if (strcmp(kind, "calls") != 0)
			continue;
		check_mask(NULL);
		make_children();
		raised = 0;
		CHECK(raise(SIGALRM) == 0 && raised);
		pause();
	}
	_exit(0);
}

/* What a host must get right: atomic sequences, watchpoints, system calls and their restart. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

long counter;
static int ends[2];

static void on_alarm(int signal)
{
	(void)!write(ends[1], "", 1);
}

void count(void)
{
	long expected = 1;

	__atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
	__atomic_compare_exchange_n(&counter, &expected, 5, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	__atomic_compare_exchange_n(&counter, &expected, 9, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void done(void)
{
}

int main(void)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };
	struct itimerval soon = { .it_value.tv_usec = 300000 };
	char byte;

	count();
	done();
	if (pipe(ends) || sigaction(SIGALRM, &action, NULL) || setitimer(ITIMER_REAL, &soon, NULL))
		_exit(1);
	_exit(read(ends[0], &byte, 1) == 1 ? counter : 2);
}

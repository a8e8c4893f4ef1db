/* Forbids itself the time-stamp counter, which the tracer would read, and must keep its handler. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

static void on_fault(int signal)
{
	_exit(2);
}

static void *do_nothing(void *argument)
{
	return argument;
}

int main(void)
{
	static volatile long sum;
	pthread_t thread;

	signal(SIGSEGV, on_fault);
	if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0)
		return 1;
	for (long i = 0; i < 3000000; i++)
		sum += i;
	/* It makes its first system calls with all signals blocked. */
	pthread_create(&thread, NULL, do_nothing, NULL);
	pthread_join(thread, NULL);
	if (signal(SIGSEGV, SIG_DFL) != on_fault)
		return 3;
	return write(STDOUT_FILENO, "done\n", 5) != 5;
}

/* Forbids itself the time-stamp counter, which the tracer would read. */
#include <sys/prctl.h>
#include <unistd.h>

int main(void)
{
	static volatile long sum;
	long result;

	if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0)
		return 1;
	for (long i = 0; i < 3000000; i++)
		sum += i;
	result = write(STDOUT_FILENO, "done\n", 5);
	return result != 5;
}

/* Work is shared among the workers that are left, until none is. */
#include <stdio.h>

int workers = 100000;

__attribute__((noinline)) void retire(void)
{
	workers--; /* cause */
}

int main(void)
{
	long shares = 0;

	for (int day = 0; day < 200000; day++) {
		retire();
		shares += 1000000 / workers;
	}
	printf("%ld\n", shares);
	return 0;
}

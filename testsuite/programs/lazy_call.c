/* A call into the C library that is bound on first use. */
#include <unistd.h>

static void done(void)
{
}

int main(void)
{
	int sum = 0;

	sum += getppid() > 0;
	sum += getppid() > 0;
	done();
	return sum - 2;
}

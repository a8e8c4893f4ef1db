/* A block is freed long after it was allocated, and a field in its middle is read long after that.
 */
#include <stdio.h>
#include <stdlib.h>

struct account {
	char name[200];
	long *balance;
};

static volatile long turns;

__attribute__((noinline)) void idle(void)
{
	for (long i = 0; i < 2000000; i++)
		turns++;
}

__attribute__((noinline)) void close_account(struct account *account)
{
	free(account); /* cause */
	idle();
}

int main(void)
{
	struct account *volatile account = calloc(1, sizeof(*account)); /* allocation */

	idle();
	close_account(account);
	printf("%ld\n", *account->balance);
	return 0;
}

/* Leaves two calls at once. */
#include <setjmp.h>

static jmp_buf landing;

static void inner(void)
{
	longjmp(landing, 1);
}

static void outer(void)
{
	inner();
}

static void after(void)
{
}

int main(void)
{
	if (setjmp(landing) == 0)
		outer();
	after();
	return 0;
}

/* Branches of every kind, for tracing on Arm: recursion, callbacks, a jump table, system calls. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int leaf(int n)
{
	return n + (getpid() > 0);
}

static int descend(int depth)
{
	return depth ? descend(depth - 1) + 1 : leaf(depth);
}

static int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

int main(void)
{
	int numbers[24];

	for (int i = 0; i < 24; i++)
		numbers[i] = i * 7 % 24;
	qsort(numbers, 24, sizeof(numbers[0]), compare);
#if defined(__aarch64__) || defined(__arm__)
	__asm__ volatile("isb");
#endif
	printf("%d %5.2f %x\n", numbers[3], 1.5, descend(2));
	return 0;
}

/* A mean is taken after the count has been reset. */
#include <stdio.h>

struct statistics {
	long sum;
	int count;
};

__attribute__((noinline)) void add(struct statistics *statistics, int value)
{
	statistics->sum += value;
	statistics->count++;
}

__attribute__((noinline)) void flush(struct statistics *statistics)
{
	printf("%d values\n", statistics->count);
	statistics->count = 0; /* cause */
}

__attribute__((noinline)) long mean(const struct statistics *statistics)
{
	return statistics->sum / statistics->count;
}

int main(void)
{
	struct statistics statistics = { 0, 0 };

	for (int i = 0; i < 100; i++)
		add(&statistics, i);
	flush(&statistics);
	printf("%ld\n", mean(&statistics));
	return 0;
}

/* Sells for each argument +N, and takes back for each -N. The tutorial finds its bug. */
#include <assert.h>

static int stock = 10;
static int sold;

static void sell(int count)
{
	stock -= count;
	sold += count;
}

static void take_back(int count)
{
	stock += count;
	if (count > sold)
		return;
	sold -= count;
}

static void handle(const char *order)
{
	int count = order[1] - '0';

	if (order[0] == '-')
		take_back(count);
	else
		sell(count);
}

static void close_shop(void)
{
	assert(stock + sold == 10);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		handle(argv[i]);
	close_shop();
	return 0;
}

/* At -O2, work() has two inlined calls and ends with a tail call. */
volatile int sink;

static inline __attribute__((always_inline)) void inner(int value)
{
	sink = value;
	sink = 7;
}

static inline __attribute__((always_inline)) void outer(int value)
{
	sink = 1;
	inner(value);
	sink = 2;
}

__attribute__((noinline)) void last(void)
{
	sink = 3;
}

__attribute__((noinline)) void work(int value)
{
	sink = 0;
	outer(value);
	last();
}

int main(int argc, char **argv)
{
	work(argc);
	return 0;
}

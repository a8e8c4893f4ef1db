/* Built with -O2: tail calls and inlined calls. */
#define KEPT __attribute__((noipa))

volatile int sink;

KEPT int bar(int x)
{
	sink = x;
	return x + sink;
}

KEPT int foo(int x)
{
	sink = x;
	return bar(x + 1);
}

static inline int twice(int x)
{
	sink = bar(x);
	sink += 2;
	return sink;
}

KEPT void done(void)
{
	sink = 0;
}

int main(void)
{
	sink = foo(1);
	sink = twice(sink);
	sink = foo(sink);
	done();
	return sink;
}

/* Plain calls, a loop, recursion and a call through a pointer. */
int total;
const char greeting[] = "hello";

static int leaf(int x)
{
	return x + 1;
}

static int mid(int x)
{
	int y = leaf(x);

	return y * 2;
}

static int factorial(int n)
{
	if (n < 2)
		return 1;
	return n * factorial(n - 1);
}

static void done(void)
{
	total = 0;
}

int main(void)
{
	int (*pointer)(int) = leaf;

	for (int i = 0; i < 3; i++)
		total += mid(i);
	total += factorial(3);
	total += pointer(total) + leaf(2);
	done();
	return total;
}

/* A loop and a recursion, for until, advance and clear. The tests know its line numbers. */
static int total;

static void add(int value)
{
	total += value;
}

static int descend(int depth)
{
	if (depth)
		descend(depth - 1);
	add(depth);
	return depth;
}

int main(void)
{
	for (int i = 0; i < 3; i++)
		add(i);
	descend(3);
	add(10);
	return 0;
}

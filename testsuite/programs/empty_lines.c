/* Lines that have no code of their own. The tests name them by number. */
static volatile int turns;

__attribute__((noinline)) static int scale(int value)
{
	int limit = 5000;
	if (limit < 10)
		value = -1; /* Never runs, and has no code at -O2. */
	return value * 3;
}

/* At -O0 the loop begins where the prologue ends. */
__attribute__((noinline)) static void spin(void)
{
	do {
		turns++;
	} while (turns < 7);
}

int main(void)
{
	for (volatile int i = 0; i < 20; i++)
		turns = scale(i);
	turns = 0;
	spin();
	return 0;
}

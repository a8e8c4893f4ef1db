/* With -O2, GCC moves the catch out of main, which jumps there and back. */
__attribute__((noipa)) static void fail()
{
	throw 1;
}

__attribute__((noipa)) static void note()
{
}

int main()
{
	for (volatile int turn = 0; turn < 3; turn = turn + 1) {
		try {
			fail();
		} catch (int) {
			note();
		}
		note();
	}
	return 0;
}

/* These functions save and load the stack pointer, and yet stay on their stack. */
#define NOINLINE __attribute__((noinline))

static NOINLINE void note(void)
{
	__asm__ volatile("");
}

static NOINLINE int leaf(int size)
{
	volatile char array[size];

	array[0] = 0;
	return array[0];
}

static NOINLINE int aligned(int size)
{
	_Alignas(64) volatile char fixed[8];
	volatile char array[size];

	fixed[0] = array[0] = 0;
	return fixed[0] + array[0];
}

static NOINLINE int after_call(int size)
{
	int sum = 0;

	note();
	for (int i = 1; i < size; i++) {
		volatile char array[i];

		array[0] = 0;
		sum += array[0];
	}
	return sum;
}

int main(int argc, char **argv)
{
	int sum = leaf(argc + 4) + aligned(argc + 4) + after_call(argc + 4);

	note();
	return sum;
}

/* Maps the places where a replay keeps its own memory, and moves memory about. */
#include "../guest/check.h"

#define GIB (1UL << 30)
#define FAR_PLACE 0x300000000000UL

static volatile unsigned long sum;

static void use(unsigned long address, size_t size)
{
	char *memory =
		mmap((void *)address, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

	CHECK(memory != MAP_FAILED);
	for (size_t at = 0; at < size; at += size / 16)
		memory[at] = (char)(at / 4096 + 1);
	memory = mremap(memory, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, memory - 4 * GIB);
	CHECK(memory != MAP_FAILED);
	for (int turn = 0; turn < 10000; turn++)
		sum += memory[turn % 16 * (size / 16)];
}

int main(void)
{
	use(((unsigned long)main - 2 * GIB) & -4096UL, GIB + GIB / 2);
	use(FAR_PLACE, GIB);
	return 0;
}

/*
 * Puts zeros where the vDSO of any process lies when addresses are not randomised. It then takes
 * the memory below, so that a replay has to move its own.
 */
#include "../guest/check.h"

#include <sys/auxv.h>

#define MIB (1UL << 20)
#define GIB (1UL << 30)

static void map_zeros(unsigned long start, unsigned long end)
{
	CHECK(mmap((void *)start, end - start, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED);
}

int main(void)
{
	unsigned long vdso = getauxval(AT_SYSINFO_EHDR);

	map_zeros(vdso - MIB, vdso + MIB);
	map_zeros(vdso - 4 * GIB, vdso - MIB);
	return 0;
}

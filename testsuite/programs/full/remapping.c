/* remapping TURNS: maps, protects, discards and unmaps memory as fast as it can. */
#include "../guest/check.h"

int main(int argc, char **argv)
{
	unsigned long turns = count_from(argc, argv, 1000);
	char *kept[8] = { 0 };

	for (unsigned long turn = 0; turn < turns; turn++) {
		char **place = &kept[turn * 5 % 8];

		if (*place) {
			CHECK((*place)[0] == 1 && (*place)[PAGE] == 0);
			munmap(*place, 3 * PAGE);
		}
		*place = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			      -1, 0);
		(*place)[0]++;
		(*place)[PAGE]++;
		madvise(*place + PAGE, PAGE, MADV_DONTNEED);
		mprotect(*place, PAGE, PROT_READ);
	}
	return 0;
}

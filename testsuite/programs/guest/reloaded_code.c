/* Rewrites, maps and unmaps code in a loop, and runs it each time. */
#include "check.h"

int main(int argc, char **argv)
{
	void *page = map_page(NULL, PROT_NONE);

	for (long turn = 0, turns = count_from(argc, argv, 6); turn < turns; turn++) {
		/* Every other time, it comes back as it was. */
		uint8_t value = turn / 2;

		write_function(map_page(page, PROT_READ | PROT_WRITE), value);
		CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
		CHECK(call(page) == value);
		if (turn % 3 == 0)
			CHECK(munmap(page, PAGE) == 0);
	}
	return 0;
}

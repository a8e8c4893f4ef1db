/* Writes beside code leave it as it is, and writes to a part of it, in either page, do not. */
#include "check.h"

#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

int main(int argc, char **argv)
{
	uint8_t *pages = mmap(NULL, 2 * PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* The value that it returns has two bytes in each page. */
	uint8_t *across = pages + PAGE - 3;

	write_function(pages, 7);
	write_function(across, 0);
	for (long turn = 0, turns = count_from(argc, argv, 40); turn < turns; turn++) {
		int expected;

		across[1 + turn % 4] = turn;
		memcpy(&expected, across + 1, sizeof(expected));
		CHECK(call(across) == expected && call(pages) == 7);
		pages[64] = turn;
		CHECK(call(pages) == 7 && call(across) == expected);
		/* Long enough for a page that was written too often to be watched again. */
		if (turn % 32 == 31)
			usleep(60 * 1000);
	}
	return 0;
}

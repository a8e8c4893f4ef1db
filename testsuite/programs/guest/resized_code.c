/* Memory that holds or has held writable code is one mapping with its neighbour, as mremap needs.
 */
#include "check.h"

#define RW (PROT_READ | PROT_WRITE)

static void grow(int rights)
{
	uint8_t *pages = mmap(NULL, 2 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	write_function(pages, 1);
	CHECK(mprotect(pages, PAGE, RW | PROT_EXEC) == 0 && call(pages) == 1);
	CHECK(mprotect(pages, 2 * PAGE, rights) == 0);
	pages = mremap(pages, 2 * PAGE, 64 * PAGE, MREMAP_MAYMOVE);
	CHECK(pages != MAP_FAILED);
	write_function(pages, 2);
	CHECK(!(rights & PROT_EXEC) || call(pages) == 2);
}

int main(void)
{
	grow(RW);
	grow(RW | PROT_EXEC);
	return 0;
}

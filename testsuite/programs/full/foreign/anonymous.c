/* Anonymous memory that a child inherits, and that is then moved. */
#include "common.h"

int main(void)
{
	char *pages = map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	char *place = map(NULL, 1, PROT_NONE, ANONYMOUS, -1);

	watch_writer(pages, pages);
	assert(mremap(pages, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
	watch_writer(place + 8, place + 8);
}

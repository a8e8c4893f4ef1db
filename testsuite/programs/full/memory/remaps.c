/* mremap in each of its forms, also across mappings that were made at different times. */
#include "common.h"

int main(void)
{
	char *room = map(NULL, 32, PROT_NONE, ANONYMOUS, -1);
	char *first = map(room + PAGE, 2, READ_WRITE, ANONYMOUS | MAP_FIXED, -1);

	first[0] = 1;
	await_checkpoint();
	map(first + 2 * PAGE, 2, READ_WRITE, ANONYMOUS | MAP_FIXED, -1)[0] = 2;
	await_checkpoint();

	char *moved = mremap(first, 4 * PAGE, 8 * PAGE, MREMAP_MAYMOVE);
	assert(moved != MAP_FAILED && moved[0] == 1 && moved[2 * PAGE] == 2 && !moved[7 * PAGE]);
	moved[7 * PAGE] = 3;
	await_checkpoint();
	assert(mremap(moved, 8 * PAGE, 4 * PAGE, 0) == moved);
	assert(mremap(moved, 4 * PAGE, 8 * PAGE, 0) == moved && !moved[7 * PAGE]);

	char *copy = mremap(moved, 4 * PAGE, 4 * PAGE,
			    MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, room + 16 * PAGE);
	for (int i = 0; i < 2; i++) {
		assert(copy[0] == 1 && copy[2 * PAGE] == 2 && !moved[0]);
		await_checkpoint();
	}
}

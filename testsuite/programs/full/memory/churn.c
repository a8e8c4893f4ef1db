/* Writes more than can be kept at each checkpoint, and unmaps some of it in between. */
#include "common.h"

enum {
	BUFFERS = 8,
	PAGES = 256,
};

int main(void)
{
	char *buffers[BUFFERS] = { 0 };

	for (int round = 1; round <= 3 * BUFFERS; round++) {
		char **buffer = &buffers[round % BUFFERS];

		if (*buffer) {
			assert((*buffer)[PAGE] == round - BUFFERS);
			munmap(*buffer, PAGES * PAGE);
		}
		*buffer = map(NULL, PAGES, READ_WRITE, ANONYMOUS, -1);
		for (int i = 1; i < PAGES; i += 1 + round % 3)
			(*buffer)[i * PAGE] = round;
		await_checkpoint();
	}
}

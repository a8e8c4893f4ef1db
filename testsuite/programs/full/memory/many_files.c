/* Has more files mapped than a recorder may hold open. */
#include "common.h"

#include <stdio.h>

enum {
	FILES = 200
};

int main(void)
{
	char *pages[FILES];

	for (int i = 0; i < FILES; i++) {
		char name[32];

		sprintf(name, "data%d", i);
		int fd = make_file(name, 1);
		pages[i] = map(NULL, 1, PROT_READ, MAP_PRIVATE, fd);
		close(fd);
	}
	await_checkpoint();
	for (int i = 0; i < FILES; i++)
		assert(*pages[i] == 'a');
}

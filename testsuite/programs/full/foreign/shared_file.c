/* A file that is mapped to be read, and that another process opens later and stores to. */
#include "common.h"

int main(void)
{
	close(make_open_file("data", 1));
	char *page = map(NULL, 1, PROT_READ, MAP_SHARED, open("data", O_RDONLY));

	saw(*(unsigned long *)page);
	if (fork() == 0) {
		char *own = map(NULL, 1, READ_WRITE, MAP_SHARED, open("data", O_RDWR));

		*(unsigned long *)own = random_word();
		_exit(0);
	}
	wait(NULL);
	saw(*(unsigned long *)page);
}

/* Makes and maps one file after another in a directory, and keeps changing its heap meanwhile. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	FILES = 100,
	SIZE = 4096,
};

int main(int argc, char **argv)
{
	static char heap[4 * SIZE];
	char name[32];

	if (chdir(argv[1]) < 0)
		return 1;
	for (int i = 0; i < FILES; i++) {
		snprintf(name, sizeof(name), "%d.data", i);
		for (size_t j = 0; j < sizeof(heap); j++)
			heap[j] = (char)i;

		int fd = open(name, O_WRONLY | O_CREAT, 0600);
		if (write(fd, heap, SIZE) != SIZE)
			return 1;
		/* Of a file that is open for writing, only the bytes that are read would be logged.
		 */
		close(fd);
		fd = open(name, O_RDONLY);

		char *bytes = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE, fd, 0);
		if (bytes[0] != (char)i)
			return 1;
		munmap(bytes, SIZE);
		close(fd);
		usleep(2000);
	}
	return 0;
}

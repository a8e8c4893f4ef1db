/* Reads mapped files that are gone by the next checkpoint. */
#include "common.h"

int main(void)
{
	int fd = make_open_file("data", 4);

	assert(write(fd, "e", 1) == 1);
	close(fd);
	fd = open("data", O_RDONLY);
	char *copied = map(NULL, 8, READ_WRITE, MAP_PRIVATE, fd);
	close(fd);
	unlink("data");
	copied[PAGE] = 'x';
	assert(copied[PAGE + 1] == 'b' && copied[4 * PAGE] == 'e' && !copied[4 * PAGE + 1]);
	await_checkpoint();
	madvise(copied + PAGE, PAGE, MADV_DONTNEED);
	assert(copied[PAGE] == 'b');
	munmap(copied, 8 * PAGE);

	/* One file again and again, faster than its time of change can tell. */
	close(make_open_file("data", 1));
	for (char letter = 'a'; letter <= 'z'; letter++) {
		fd = open("data", O_WRONLY);
		assert(write(fd, &letter, 1) == 1 && close(fd) == 0);
		char *page = map(NULL, 1, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY));
		assert(*page == letter);
		map(page, 1, PROT_READ, ANONYMOUS | MAP_FIXED, -1);
	}
}

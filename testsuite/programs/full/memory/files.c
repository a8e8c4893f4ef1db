/* Reads mapped files that are gone by the next checkpoint. */
#include "common.h"

int main(void)
{
	int fd = make_file("data", 4);

	assert(write(fd, "e", 1) == 1);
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
	fd = make_file("data", 1);
	for (char letter = 'a'; letter <= 'z'; letter++) {
		assert(pwrite(fd, &letter, 1, 0) == 1);
		char *shared = map(NULL, 1, PROT_READ, MAP_SHARED, fd);
		assert(*shared == letter);
		map(shared, 1, PROT_READ, ANONYMOUS | MAP_FIXED, -1);
	}
}

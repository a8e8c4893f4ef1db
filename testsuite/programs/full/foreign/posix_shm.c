/* An object in /dev/shm. */
#include "common.h"

int main(void)
{
	char name[32];

	sprintf(name, "/backtrail-test-%d", getpid());
	int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
	assert(shm_unlink(name) == 0 && ftruncate(fd, PAGE) == 0);

	char *page = map(NULL, 1, READ_WRITE, MAP_SHARED, fd);
	watch_writer(page, page);
}

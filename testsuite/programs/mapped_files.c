/* Runs code from each file named, and unmaps it. With -same, all are mapped at one address. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	SIZE = 0x10000
};

int main(int argc, char **argv)
{
	int is_same = argv[1][0] == '-';
	char *place = (char *)0x70000000;

	for (int i = 1 + is_same; i < argc; i++) {
		int fd = open(argv[i], O_RDONLY);
		void *code =
			mmap(place, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0);

		close(fd);
		((void (*)(void))code)();
		munmap(code, SIZE);
		place += is_same ? 0 : SIZE;
	}
	_exit(0);
}

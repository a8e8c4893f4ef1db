/*
 * endless_code generate COUNT: writes and runs COUNT different functions, as a JIT compiler does.
 * endless_code load COUNT LIBRARY: loads, calls and unloads COUNT new copies of LIBRARY.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
	MOVES = 100,
	MOVE_SIZE = 10,
	RETURN = 0xc3,
	FUNCTION_SIZE = 1024,
	FUNCTIONS_AT_ONCE = 64,
};

/* Function NUMBER is MOVES times "movabs $NUMBER, %rax". */
static void write_function(uint8_t *code, uint64_t number)
{
	static uint8_t move[MOVE_SIZE] = { 0x48, 0xb8 };

	memcpy(move + 2, &number, sizeof(number));
	for (int i = 0; i < MOVES; i++)
		memcpy(code + i * MOVE_SIZE, move, MOVE_SIZE);
	code[MOVES * MOVE_SIZE] = RETURN;
}

static int generate(long count)
{
	size_t size = FUNCTIONS_AT_ONCE * FUNCTION_SIZE;
	uint8_t *code = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long first = 0; first < count; first += FUNCTIONS_AT_ONCE) {
		mprotect(code, size, PROT_READ | PROT_WRITE);
		for (int i = 0; i < FUNCTIONS_AT_ONCE; i++)
			write_function(code + i * FUNCTION_SIZE, first + i);
		mprotect(code, size, PROT_READ | PROT_EXEC);
		for (int i = 0; i < FUNCTIONS_AT_ONCE; i++) {
			if (((long (*)(void))(code + i * FUNCTION_SIZE))() != first + i)
				return 1;
		}
	}
	return 0;
}

static int load(long count, const char *original)
{
	int from = open(original, O_RDONLY);
	off_t size = lseek(from, 0, SEEK_END);

	for (long i = 0; i < count; i++) {
		char path[64];

		snprintf(path, sizeof(path), "./copy-%ld.so", i);

		int to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
		if (sendfile(to, from, &(off_t){ 0 }, size) != size || close(to) != 0)
			return 1;

		void *library = dlopen(path, RTLD_NOW);
		if (!library || ((int (*)(void))dlsym(library, "plugin"))())
			return 1;
		dlclose(library);
		unlink(path);
	}
	return 0;
}

int main(int argc, char **argv)
{
	long count = atol(argv[2]);

	return strcmp(argv[1], "load") == 0 ? load(count, argv[3]) : generate(count);
}

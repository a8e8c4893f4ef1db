/* A memfd that is mapped twice, once in the place of a variable. */
#include "common.h"

static volatile unsigned long variable[PAGE / 8] __attribute__((aligned(PAGE)));

int main(void)
{
	int fd = memfd_create("words", 0);

	assert(ftruncate(fd, PAGE) == 0);
	unsigned long *words = (unsigned long *)map(NULL, 1, READ_WRITE, MAP_SHARED, fd);
	map((void *)variable, 1, PROT_READ, MAP_SHARED | MAP_FIXED, fd);
	words[1] = random_word();
	saw(variable[1]);
	watch_writer(words, (void *)variable);
}

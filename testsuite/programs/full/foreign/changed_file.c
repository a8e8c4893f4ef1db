/* Files that change under private mappings: one is open to be written, and one is opened later. */
#include "common.h"

static void change(int fd, volatile unsigned long *words)
{
	unsigned long word = random_word();

	assert(pwrite(fd, &word, sizeof(word), 0) == sizeof(word));
	assert(pwrite(fd, &word, sizeof(word), PAGE) == sizeof(word));
	saw(words[0]);
	saw(words[PAGE / 8]);
}

int main(void)
{
	int fd = make_open_file("data", 2);
	unsigned long *words = (unsigned long *)map(NULL, 2, READ_WRITE, MAP_PRIVATE, fd);

	words[PAGE / 8] = 7;
	saw(words[0]);
	change(fd, words);

	close(make_open_file("data2", 2));
	words = (unsigned long *)map(NULL, 2, PROT_READ, MAP_PRIVATE, open("data2", O_RDONLY));
	saw(words[0]);
	change(open("data2", O_WRONLY | O_TRUNC), words);
}

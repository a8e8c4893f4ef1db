/* Of three words that a child has written, it reads the first, writes the second, and crashes. */
#include "common.h"

static volatile long *words;

long word_at(int index)
{
	return words[index];
}

int main(void)
{
	words = (long *)map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	if (fork() == 0) {
		words[0] = words[1] = words[2] = 11;
		_exit(0);
	}
	wait(NULL);
	saw(words[0]);
	words[1] = 22;
	__atomic_add_fetch(&words[1], 1, __ATOMIC_SEQ_CST);
	abort();
}

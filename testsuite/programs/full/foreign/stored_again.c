/* It reads a word that it has stored itself, and that a child has stored again since. */
#include "common.h"

int main(void)
{
	volatile long *word = (long *)map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	int ends[2];

	assert(pipe(ends) == 0);
	if (fork() == 0) {
		assert(read(ends[0], &(char){ 0 }, 1) == 1);
		*word = 11;
		_exit(0);
	}
	*word = 11;
	assert(write(ends[1], "", 1) == 1);
	wait(NULL);
	saw(*word);
}

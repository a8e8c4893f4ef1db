/* A child stores the value that this process had stored, or one that it has not seen. */
#include "common.h"

static volatile unsigned long *words;

static void store_in_child(void)
{
	if (fork() == 0) {
		words[0] = 0;
		words[1] = 7;
		_exit(0);
	}
	wait(NULL);
}

static unsigned long add_to(unsigned long sum)
{
	__asm__ volatile("add %1, %0" : "+r"(sum) : "m"(words[1]));
	return sum;
}

int main(void)
{
	words = (unsigned long *)map(NULL, 1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	store_in_child();
	words[0] = 0;
	words[1] = 5;
	store_in_child();
	saw(words[0]);
	saw(add_to(0x100));
	saw((unsigned long)&words[1]);
	return *(int *)words[0];
}

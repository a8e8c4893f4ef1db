/* A copy runs over a return address. */
#include <stdio.h>

const char *input = "Bartholomew-Maximilian-Featherstonehaugh-Cholmondeley-of-Great-Snoring";

__attribute__((noinline)) void copy_word(char *to, const char *from)
{
	while (*from)
		*to++ = *from++; /* cause */
	*to = 0;
}

__attribute__((noinline, no_stack_protector)) void greet(const char *name)
{
	char word[16];

	copy_word(word, name);
	printf("Hello, %s\n", word);
}

int main(void)
{
	greet("Ada");
	greet(input);
	return 0;
}

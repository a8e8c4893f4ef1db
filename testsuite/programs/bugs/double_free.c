/* An error path frees a buffer that the caller frees too. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) int parse(char *text)
{
	if (!strchr(text, '=')) {
		free(text); /* cause */
		return -1;
	}
	return 0;
}

int main(void)
{
	static const char *lines[] = { "a=1", "b=2", "oops", "c=3" };

	for (int i = 0; i < 4; i++) {
		char *copy = strdup(lines[i]); /* allocation */

		if (parse(copy))
			fprintf(stderr, "line %d is bad\n", i + 1);
		free(copy);
	}
	return 0;
}

/* A pointer is moved past leading blanks, and then freed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct line {
	char *text;
};

__attribute__((noinline)) void trim(struct line *line)
{
	line->text += strspn(line->text, " "); /* cause */
}

int main(void)
{
	struct line line = { strdup("   indented text") }; /* allocation */

	trim(&line);
	puts(line.text);
	free(line.text);
	return 0;
}

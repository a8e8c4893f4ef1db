/* A copy runs over the end of the heap's last block, and a later malloc notices. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) char *pad(size_t width)
{
	char *text = malloc(sizeof(width)); /* allocation */

	memset(text, '-', width); /* cause */
	return text;
}

int main(int argc, char **argv)
{
	char *rule = pad(59 + argc);
	char *page = malloc(5000);

	snprintf(page, 5000, "%s %.5s", argv[0], rule);
	puts(page);
	return 0;
}

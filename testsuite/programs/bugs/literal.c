/* strtok writes to a string literal. */
#include <stdio.h>
#include <string.h>

char *search_path;

__attribute__((noinline)) void use_defaults(void)
{
	search_path = "/usr/bin:/bin"; /* cause */
}

int main(void)
{
	use_defaults();
	for (char *each = strtok(search_path, ":"); each; each = strtok(NULL, ":"))
		puts(each);
	return 0;
}

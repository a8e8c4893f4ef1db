/* A variable that is not set is printed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
	const char *home = getenv("NO_SUCH_VARIABLE"); /* cause */
	char path[200];

	puts("starting");
	strcpy(path, home);
	puts(path);
	return 0;
}

/* flags: -fstack-protector-strong
 * sprintf runs over a stack canary. */
#include <stdio.h>

const char *directory = "/var/lib/some/rather/deep/directory";

__attribute__((noinline)) int exists(const char *name)
{
	char path[32];

	sprintf(path, "%s/%s", directory, name); /* cause */
	FILE *file = fopen(path, "r");

	if (file)
		fclose(file);
	return file != NULL;
}

int main(void)
{
	printf("%d\n", exists("state"));
	return 0;
}

/* Says how it was started, and answers each line that it reads. "exec" starts it again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void done(void)
{
}

int main(int argc, char **argv)
{
	char line[256];

	if (argc > 1 && strcmp(argv[1], "exec") == 0)
		execl(argv[0], argv[0], "again", NULL);
	for (int i = 1; i < argc; i++)
		printf("argument <%s>\n", argv[i]);
	printf("greeting <%s> in <%s>\n", getenv("GREETING") ?: "", getcwd(line, sizeof(line)));
	fflush(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		printf("heard %s", line);
		fflush(stdout);
	}
	done();
	return 3;
}

/* The result of fopen is not checked, and the crash is inside the C library. */
#include <stdio.h>

struct config {
	FILE *file;
	int lines;
};

__attribute__((noinline)) void open_config(struct config *config, const char *path)
{
	config->file = fopen(path, "r"); /* cause */
	config->lines = 0;
}

__attribute__((noinline)) void count_lines(struct config *config)
{
	char line[80];

	while (fgets(line, sizeof(line), config->file))
		config->lines++;
}

int main(void)
{
	struct config config;

	open_config(&config, "/nonexistent/settings.conf");
	count_lines(&config);
	printf("%d lines\n", config.lines);
	return 0;
}

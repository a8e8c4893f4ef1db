/* Names the code that it generates, as just-in-time compilers do for perf. */
#include "check.h"

static int finish(const char *path)
{
	return unlink(path);
}

int main(void)
{
	char *page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	const char *names[] = { "one", "two" };
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	for (int i = 0; i < 2; i++, page += 16) {
		write_function(page, i);
		fprintf(map, "%lx 6 generated %s\n", (unsigned long)page, names[i]);
		fflush(map);
		CHECK(call(page) == i);
	}
	return finish(path);
}

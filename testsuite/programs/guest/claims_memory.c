/* Maps its own memory over each of the tracer's mappings, as if it did not know of them. */
#include "check.h"

int main(void)
{
	uintptr_t starts[16];
	size_t count = 0;
	char line[PAGE];
	FILE *maps = fopen("/proc/self/maps", "r");

	while (count < 16 && fgets(line, sizeof(line), maps)) {
		if (strstr(line, "memfd:"))
			starts[count++] = strtoul(line, NULL, 16);
	}
	for (size_t i = 0; i < count; i++)
		memset(map_page((void *)starts[i], PROT_READ | PROT_WRITE), 0xcc, PAGE);
	for (size_t i = 0; i < count; i++)
		CHECK(((uint8_t *)starts[i])[100] == 0xcc);
	printf("%zu\n", count);
	return 0;
}

/* Text that is no number is parsed as zero, and used as a modulus. */
#include <stdio.h>
#include <stdlib.h>

const char *setting = "auto";
unsigned long buckets;

__attribute__((noinline)) void configure(void)
{
	buckets = strtoul(setting, NULL, 10); /* cause */
}

__attribute__((noinline)) unsigned long bucket_of(const char *key)
{
	unsigned long hash = 5381;

	while (*key)
		hash = hash * 33 + *key++;
	return hash % buckets;
}

int main(void)
{
	configure();
	printf("%lu\n", bucket_of("key"));
	return 0;
}

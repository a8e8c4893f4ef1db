/* Calls strlen, an indirect function, in three ways. */
#include <stdlib.h>
#include <string.h>

static size_t (*volatile measure)(const char *) = strlen;
static const char *volatile word = "word";

static size_t by_name(void)
{
	return strlen(word) + 1;
}

static size_t by_pointer(void)
{
	return measure(word) + 1;
}

int main(void)
{
	size_t size = by_name() + by_pointer();
	char *copy = strdup(word);

	free(copy);
	return size == 0;
}

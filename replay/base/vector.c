#include "replay/base/vector.h"

enum {
	FIRST_CAPACITY = 8
};

void vector_trim(void *items, size_t *capacity, size_t count, size_t item_size)
{
	void *old;

	if (!count || count == *capacity)
		return;
	memcpy(&old, items, sizeof(old));

	/* realloc() would leave it at the start of a hole that the next large vector cannot use. */
	void *memory = malloc(count * item_size);
	if (!memory)
		return;
	memcpy(memory, old, count * item_size);
	free(old);
	memcpy(items, &memory, sizeof(memory));
	*capacity = count;
}

struct bkt_error *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = MAX(wanted, MAX(*capacity * 2, (size_t)FIRST_CAPACITY));
	void *memory;

	memcpy(&memory, items, sizeof(memory));
	memory = reallocarray(memory, grown, item_size);
	if (!memory)
		return error_no_memory();
	memcpy(items, &memory, sizeof(memory));
	*capacity = grown;
	return NULL;
}

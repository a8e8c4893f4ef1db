#include "replay/base/vector.h"

enum {
	FIRST_CAPACITY = 8,
	MAX_MOVED_SIZE = 1 << 20,
};

void vector_trim(void *items, size_t *capacity, size_t count, size_t item_size)
{
	void *old;

	if (!count || count == *capacity)
		return;
	memcpy(&old, items, sizeof(old));

	/* realloc() would leave a small one at the start of a hole that the next cannot use. */
	size_t size = count * item_size;
	void *memory = size > MAX_MOVED_SIZE ? realloc(old, size) : malloc(size);
	if (!memory)
		return;
	if (size <= MAX_MOVED_SIZE) {
		memcpy(memory, old, size);
		free(old);
	}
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

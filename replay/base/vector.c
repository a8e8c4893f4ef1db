#include "replay/base/vector.h"

enum {
	FIRST_CAPACITY = 8
};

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

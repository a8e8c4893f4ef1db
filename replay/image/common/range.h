/* Sorted arrays whose items each begin with a 64-bit address. */
#ifndef BACKTRAIL_IMAGE_COMMON_RANGE_H
#define BACKTRAIL_IMAGE_COMMON_RANGE_H

#include "replay/base/vector.h"

struct range {
	uint64_t start;
	uint64_t end;
};

typedef VECTOR(struct range) range_vector;

static inline size_t count_items_up_to(const void *items, size_t count, size_t item_size,
				       uint64_t address)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * item_size) <= address)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/* How many items begin at or below ADDRESS: the index of the first one above it. */
#define count_up_to(vector, address)                                                               \
	count_items_up_to((vector)->items, (vector)->count, sizeof(*(vector)->items), (address))

static inline int compare_addresses(const void *a, const void *b)
{
	return compare_numbers(*(const uint64_t *)a, *(const uint64_t *)b);
}

#endif

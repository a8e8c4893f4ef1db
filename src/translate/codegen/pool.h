/*
 * Memory for records that are all freed together. Where there are many, it comes in huge pages:
 * with malloc, page faults take a fifth of the time that a translation does.
 */
#ifndef BACKTRAIL_TRANSLATE_CODEGEN_POOL_H
#define BACKTRAIL_TRANSLATE_CODEGEN_POOL_H

#include "replay/base/vector.h"

/* All zeros is empty. */
struct pool {
	VECTOR(uint8_t *) chunks;
	size_t room; /* In the last of them. */
};

/* Zeroed memory, or NULL. SIZE is small. */
void *pool_take(struct pool *pool, size_t size);
void pool_deinit(struct pool *pool);

#endif

#include "src/translate/codegen/pool.h"

#include <sys/mman.h>

#include "src/translate/x86/spares.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define CHUNK_SIZE (2 * MIB)

static struct spares spare_chunks;

static uint8_t *new_chunk(void)
{
	uint8_t *chunk = aligned_alloc(CHUNK_SIZE, CHUNK_SIZE);

	if (chunk)
		madvise(chunk, CHUNK_SIZE, MADV_HUGEPAGE);
	return chunk;
}

static struct bkt_error *add_chunk(struct pool *pool)
{
	TRY(vector_reserve(&pool->chunks, pool->chunks.count + 1));

	uint8_t *chunk = spares_take(&spare_chunks) ?: new_chunk();
	if (!chunk)
		return error_no_memory();
	pool->chunks.items[pool->chunks.count++] = chunk;
	pool->room = CHUNK_SIZE;
	return NULL;
}

void *pool_take(struct pool *pool, size_t size)
{
	size = align_up(size, _Alignof(max_align_t));

	struct bkt_error *error = size > pool->room ? add_chunk(pool) : NULL;
	if (error) {
		error_free(error);
		return NULL;
	}

	uint8_t *start = *vector_last(&pool->chunks) + CHUNK_SIZE - pool->room;
	pool->room -= size;
	return memset(start, 0, size);
}

void pool_deinit(struct pool *pool)
{
	vector_for_each(chunk, &pool->chunks) {
		if (!spares_put(&spare_chunks, *chunk))
			free(*chunk);
	}
	vector_deinit(&pool->chunks);
	pool->room = 0;
}

/* It fails before Linux 5.14, and the faults then do the work. */
void populate_pages(void *start, size_t size)
{
	madvise(start, size, MADV_POPULATE_WRITE);
}

#include "src/translate/codegen/pool.h"

#include <sys/mman.h>

#include "src/translate/x86/runtime.h"
#include "src/translate/x86/spares.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define HUGE_PAGE_SIZE (2 * MIB)
#define CHUNK_SIZE HUGE_PAGE_SIZE

static struct spares spare_chunks;

void *allocate_in_huge_pages(size_t size)
{
	if (size < HUGE_PAGE_SIZE / 2)
		return malloc(size);
	size = align_up(size, HUGE_PAGE_SIZE);

	void *bytes = aligned_alloc(HUGE_PAGE_SIZE, size);
	if (bytes)
		madvise(bytes, size, MADV_HUGEPAGE);
	return bytes;
}

static struct bkt_error *add_chunk(struct pool *pool)
{
	TRY(vector_reserve(&pool->chunks, pool->chunks.count + 1));

	uint8_t *chunk = spares_take(&spare_chunks) ?: allocate_in_huge_pages(CHUNK_SIZE);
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
	size_t into_page = (uintptr_t)start % GUEST_PAGE_SIZE;

	madvise((char *)start - into_page, into_page + size, MADV_POPULATE_WRITE);
}

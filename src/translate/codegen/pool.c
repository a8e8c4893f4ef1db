#include "src/translate/codegen/pool.h"

#include "src/translate/codegen/pages.h"
#include "src/translate/x86/spares.h"

#define CHUNK_SIZE HUGE_PAGE_SIZE

static struct spares spare_chunks;

/* Most processes use only a little of their first. */
static void *new_chunk(const struct pool *pool)
{
	return pool->chunks.count ? allocate_pages(CHUNK_SIZE) : allocate_small_pages(CHUNK_SIZE);
}

static struct bkt_error *add_chunk(struct pool *pool)
{
	TRY(vector_reserve(&pool->chunks, pool->chunks.count + 1));

	uint8_t *chunk = spares_take(&spare_chunks) ?: new_chunk(pool);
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
			free_pages(*chunk, CHUNK_SIZE);
	}
	vector_deinit(&pool->chunks);
	pool->room = 0;
}

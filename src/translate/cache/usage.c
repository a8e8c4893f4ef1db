/*
 * Finds out from the rings how much of each newly listed block has run. About half of what is
 * translated never does, and later processes need not translate that. A wrong answer costs a miss.
 */
#include "src/translate/cache/block_list.h"
#include "src/translate/cache/cache.h"

/* How many words are looked at before the answer is taken as it stands. */
enum {
	FIRST_WORDS = 128 * 1024,
	LATER_WORDS = 2048,
	WORDS_PER_BLOCK = 512,
};

void usage_watch(struct cache *cache, struct block *block)
{
	struct usage *usage = &cache->usage;

	if (!usage->blocks.count)
		usage->words_left = usage->has_begun ? LATER_WORDS : FIRST_WORDS;
	usage->has_begun = true;
	usage->words_left += WORDS_PER_BLOCK;
	error_free(vector_push(&usage->blocks, block));
}

void usage_conclude(struct cache *cache)
{
	vector_for_each(block, &cache->usage.blocks)
		readahead_trim(cache, *block);
	vector_deinit(&cache->usage.blocks);
	cache->usage.words_left = 0;
}

void usage_scan(struct cache *cache, const uint32_t *ring, size_t size, uint64_t start,
		uint64_t end)
{
	struct usage *usage = &cache->usage;

	if (!usage->blocks.count || end <= start)
		return;

	uint64_t count = MIN(MIN(end - start, size), usage->words_left);
	for (uint64_t position = start; position < start + count; position++) {
		const struct exit *exit = cache_exit(cache, ring[position & (size - 1)]);

		if (exit && exit->block->insns_run < exit->insn_count)
			exit->block->insns_run = exit->insn_count;
	}
	usage->words_left -= count;
	if (!usage->words_left)
		usage_conclude(cache);
}

/*
 * Code often comes back as it was: a library is loaded again, or a compiler has written only some
 * of a page. The first miss in such a page revives all its dormant blocks that still hold.
 */
#include "src/translate/cache/cache.h"

#include "src/translate/cache/watch.h"

enum fate {
	FATE_REVIVED,
	FATE_DORMANT,
	FATE_DEAD,
};

/* The page that was looked at last. */
struct source_window {
	struct cache *cache;
	const struct space_range *range;
	uint64_t start;
	const uint8_t *bytes; /* NULL if they can change unnoticed, or cannot be read. */
};

static const uint8_t *bytes_at(struct source_window *window, uint64_t address)
{
	uint64_t start = align_down(address, GUEST_PAGE_SIZE);

	if (start != window->start) {
		window->start = start;
		window->bytes = NULL;
		if (!window->range->changing || watch_page(window->cache, address))
			error_free(cache_copy_page(window->cache, address, &window->bytes));
	}
	return window->bytes ? window->bytes + (address - start) : NULL;
}

static enum fate compare_code(struct source_window *window, const struct block *block)
{
	const uint8_t *code = block->code;

	for (size_t i = 0; i < block->insn_count; i++) {
		uint64_t address = block_insn_address(block, i);
		uint64_t end = address + block->insns[i].size;

		if (address < window->range->start || end > window->range->end)
			return FATE_DEAD;
		for (; address < end; address++) {
			const uint8_t *byte = bytes_at(window, address);

			if (!byte)
				return FATE_DORMANT;
			if (*byte != *code++)
				return FATE_DEAD;
		}
	}
	return FATE_REVIVED;
}

static enum fate judge(struct source_window *window, const struct block *block)
{
	const struct space_range *range = window->range;

	if (block->mapping != range->mapping ||
	    (block->changing || block->is_watched) != range->changing)
		return FATE_DEAD;
	if (!block->changing)
		return compare_code(window, block);
	if (block->address < range->start || block->address + block->code_size > range->end)
		return FATE_DEAD;
	return watch_page(window->cache, block->address) ? FATE_DORMANT : FATE_REVIVED;
}

/* Restartable sequences are noticed only while code is translated, and a replay's checks too. */
static bool may_revive(const struct cache *cache)
{
	return !atomic_load(&cache->rseq->is_used) && !cache->records_values;
}

struct bkt_error *cache_revive(struct cache *cache, uint64_t address)
{
	struct source_page *page = cache_find_page(cache, address);

	if (!page || !page->may_have_dormant)
		return NULL;

	struct source_window window = { cache, space_find(&cache->space, address), UINT64_MAX };
	if (!window.range || !window.range->executable)
		return NULL;

	page->may_have_dormant = false;
	vector_for_each(each, &page->blocks) {
		struct block *block = *each;

		if (!block->is_dormant)
			continue;

		enum fate fate = may_revive(cache) ? judge(&window, block) : FATE_DEAD;
		block->is_dormant = fate == FATE_DORMANT;
		if (fate == FATE_REVIVED)
			TRY(cache_restore_block(cache, block));
	}
	return NULL;
}

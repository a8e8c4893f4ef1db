/*
 * Translates what a block list says will run next. As with a file's readahead, a miss on a listed
 * block brings in the entries after it, and the more of them the further this process has followed
 * the list so far. A process that takes another way therefore wastes little.
 */
#include "replay/base/log.h"
#include "src/translate/cache/block_list.h"
#include "src/translate/cache/cache.h"

enum {
	SMALLEST_WINDOW = 32,
	LARGEST_WINDOW = 1024,
	BATCH = 16,
};

static void listed_range_deinit(struct listed_range *range)
{
	block_list_close(range->list);
	vector_deinit(&range->tried);
}

void readahead_deinit(struct readahead *readahead)
{
	vector_for_each(range, &readahead->ranges)
		listed_range_deinit(range);
	vector_deinit(&readahead->ranges);
	readahead->current = NULL;
}

void readahead_rewind(struct readahead *readahead)
{
	vector_for_each(range, &readahead->ranges)
		range->tried.count = 0;
	readahead->current = NULL;
}

static struct listed_range *range_at(const struct readahead *readahead, uint64_t address)
{
	size_t before = vector_partition(range, &readahead->ranges, range->start <= address);
	struct listed_range *range = before ? &readahead->ranges.items[before - 1] : NULL;

	return range && address < range->end ? range : NULL;
}

void readahead_set_ranges(struct readahead *readahead, listed_range_vector *ranges)
{
	vector_for_each(range, ranges) {
		struct listed_range *old = range_at(readahead, range->start);

		if (!old || old->key != range->key || old->bias != range->bias || !old->list)
			continue;
		range->list = TAKE(old->list);
		range->tried = old->tried;
		old->tried = (byte_vector){ 0 };
	}
	readahead_deinit(readahead);
	readahead->ranges = *ranges;
	*ranges = (listed_range_vector){ 0 };
}

/*
 * A restartable sequence is noticed when the code before it is translated, provided that its
 * descriptor is ready by then. So nothing is listed or read ahead once a process has one.
 */
static struct listed_range *open_range_at(struct cache *cache, uint64_t address)
{
	struct listed_range *range = range_at(&cache->readahead, address);

	if (!range || atomic_load(&cache->rseq->is_used))
		return NULL;
	range->list = range->list ?: block_list_open(range->key);
	return range->list ? range : NULL;
}

void readahead_note(struct cache *cache, struct block *block)
{
	struct listed_range *range =
		cache->readahead.most_insns ? NULL : open_range_at(cache, block->address);

	if (!range)
		return;
	block_list_add(range->list, block->address - range->bias, block->entry != block->start);
	usage_watch(cache, block);
}

void readahead_trim(struct cache *cache, const struct block *block)
{
	struct listed_range *range = range_at(&cache->readahead, block->address);

	if (range && range->list)
		block_list_trim(range->list, block->address - range->bias, block->insns_run);
}

static bool track_entries(byte_vector *tried, size_t count)
{
	if (count <= tried->count)
		return true;

	struct bkt_error *error = vector_reserve(tried, count);
	if (error) {
		error_free(error);
		return false;
	}
	memset(tried->items + tried->count, 0, count - tried->count);
	tried->count = count;
	return true;
}

bool readahead_continue(struct cache *cache)
{
	struct readahead *readahead = &cache->readahead;
	struct listed_range *range = readahead->current;
	struct listed_block blocks[BATCH];

	if (!range || readahead->next >= readahead->end || atomic_load(&cache->rseq->is_used))
		return false;

	size_t count = block_list_read(range->list, readahead->next,
				       MIN(BATCH, readahead->end - readahead->next), blocks);
	for (size_t i = 0; i < count; i++) {
		uint64_t address = blocks[i].offset + range->bias;
		uint8_t *was_tried = &range->tried.items[readahead->next++];
		struct resolution found = { 0 };

		readahead->most_insns = blocks[i].insn_count;
		if (!*was_tried && blocks[i].insn_count && address >= range->start &&
		    address < range->end)
			error_free(cache_resolve(cache, address, blocks[i].with_ibl_stub, &found));
		*was_tried = !found.needs_arena;
	}
	readahead->most_insns = 0;
	return count;
}

static size_t window_at(const byte_vector *tried, size_t index)
{
	size_t followed = 0;

	for (size_t i = index - MIN(index, LARGEST_WINDOW); i < index; i++)
		followed += tried->items[i];
	return MAX(followed, SMALLEST_WINDOW);
}

void readahead_start(struct cache *cache, uint64_t address)
{
	struct readahead *readahead = &cache->readahead;
	struct listed_range *range = open_range_at(cache, address);
	size_t index;

	if (!range || cache_block(cache, address) ||
	    !block_list_find(range->list, address - range->bias, &index) ||
	    !track_entries(&range->tried, index + 2 * (size_t)LARGEST_WINDOW) ||
	    range->tried.items[index])
		return;

	size_t window = window_at(&range->tried, index);
	LOG(LOG_TRANSLATE, "reading %zu blocks ahead, from entry %zu at %#lx", window, index,
	    address);
	readahead->current = range;
	readahead->next = index;
	readahead->end = index + window;
	/* The thread waits for these: it runs new code faster than that can be translated. */
	while (readahead_continue(cache))
		continue;
	readahead->end += window;
}

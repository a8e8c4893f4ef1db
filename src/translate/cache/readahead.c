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
	LARGEST_GENERAL_WINDOW = 128,
	BATCH = 16,
};

void readahead_deinit(struct readahead *readahead)
{
	vector_for_each(range, &readahead->ranges) {
		for (size_t kind = 0; kind < LIST_KINDS; kind++) {
			block_list_close(range->lists[kind].list);
			vector_deinit(&range->lists[kind].tried);
		}
	}
	vector_deinit(&readahead->ranges);
	readahead->range = NULL;
}

void readahead_rewind(struct readahead *readahead)
{
	vector_for_each(range, &readahead->ranges) {
		for (size_t kind = 0; kind < LIST_KINDS; kind++)
			range->lists[kind].tried.count = 0;
	}
	readahead->range = NULL;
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

		if (!old || old->bias != range->bias ||
		    old->lists[LIST_OWN].key != range->lists[LIST_OWN].key)
			continue;
		memcpy(range->lists, old->lists, sizeof(old->lists));
		memset(old->lists, 0, sizeof(old->lists));
	}
	readahead_deinit(readahead);
	readahead->ranges = *ranges;
	*ranges = (listed_range_vector){ 0 };
}

/*
 * A restartable sequence is noticed when the code before it is translated, provided that its
 * descriptor is ready by then. So nothing is listed or read ahead once a process has one.
 */
static struct block_list *open_list(const struct cache *cache, struct list_reader *reader)
{
	if (atomic_load(&cache->rseq->is_used))
		return NULL;
	reader->list = reader->list ?: block_list_open(reader->key);
	return reader->list;
}

void readahead_note(struct cache *cache, struct block *block)
{
	const struct readahead *readahead = &cache->readahead;
	/* What comes from a list goes only into those that are more particular. */
	size_t kinds = readahead->most_insns ? readahead->kind : LIST_KINDS;
	struct listed_range *range = kinds ? range_at(readahead, block->address) : NULL;
	bool is_listed = false;

	for (size_t kind = 0; range && kind < kinds; kind++) {
		struct block_list *list = open_list(cache, &range->lists[kind]);

		if (list)
			block_list_add(list, block->address - range->bias,
				       block->entry != block->start);
		is_listed |= list != NULL;
	}
	if (is_listed)
		usage_watch(cache, block);
}

void readahead_trim(struct cache *cache, const struct block *block)
{
	struct listed_range *range = range_at(&cache->readahead, block->address);

	for (size_t kind = 0; range && kind < LIST_KINDS; kind++) {
		if (range->lists[kind].list)
			block_list_trim(range->lists[kind].list, block->address - range->bias,
					block->insns_run);
	}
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

/* False if it is worth another try later. */
static bool translate_listed(struct cache *cache, const struct listed_range *range,
			     struct listed_block block)
{
	uint64_t address = block.offset + range->bias;
	struct resolution found = { 0 };

	if (!block.insn_count || address < range->start || address >= range->end)
		return true;
	cache->readahead.most_insns = block.insn_count;
	error_free(cache_resolve(cache, address, block.with_ibl_stub, &found));
	cache->readahead.most_insns = 0;
	return !found.needs_arena;
}

bool readahead_continue(struct cache *cache)
{
	struct readahead *readahead = &cache->readahead;
	struct listed_range *range = readahead->range;
	struct listed_block blocks[BATCH];

	if (!range || readahead->next >= readahead->end || atomic_load(&cache->rseq->is_used))
		return false;

	struct list_reader *reader = &range->lists[readahead->kind];
	size_t count = block_list_read(reader->list, readahead->next,
				       MIN(BATCH, readahead->end - readahead->next), blocks);
	for (size_t i = 0; i < count; i++) {
		uint8_t *was_tried = &reader->tried.items[readahead->next++];

		*was_tried = *was_tried || translate_listed(cache, range, blocks[i]);
	}
	return count;
}

static size_t window_at(const byte_vector *tried, size_t index, size_t largest)
{
	size_t followed = 0;

	for (size_t i = index - MIN(index, largest); i < index; i++)
		followed += tried->items[i];
	return MAX(followed, SMALLEST_WINDOW);
}

/* False if the list does not have ADDRESS. */
static bool start_in(struct cache *cache, struct listed_range *range, enum list_kind kind,
		     uint64_t address)
{
	struct readahead *readahead = &cache->readahead;
	struct list_reader *reader = &range->lists[kind];
	size_t index;

	if (!open_list(cache, reader) ||
	    !block_list_find(reader->list, address - range->bias, &index))
		return false;
	if (!track_entries(&reader->tried, index + 2 * (size_t)LARGEST_WINDOW) ||
	    reader->tried.items[index])
		return true;

	size_t window = window_at(&reader->tried, index,
				  kind == LIST_OWN ? LARGEST_WINDOW : LARGEST_GENERAL_WINDOW);
	LOG(LOG_TRANSLATE, "reading %zu blocks ahead in the %s list, from entry %zu at %#lx",
	    window, kind == LIST_OWN ? "program's" : "module's", index, address);
	readahead->range = range;
	readahead->kind = kind;
	readahead->next = index;
	readahead->end = index + window;
	/* The thread waits for these: it runs new code faster than that can be translated. */
	while (readahead_continue(cache))
		continue;
	readahead->end += window;
	return true;
}

void readahead_start(struct cache *cache, uint64_t address)
{
	struct listed_range *range = range_at(&cache->readahead, address);

	if (range && !cache_block(cache, address) && !start_in(cache, range, LIST_OWN, address))
		start_in(cache, range, LIST_GENERAL, address);
}

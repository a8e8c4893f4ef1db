#include "src/translate/persist/persistence.h"

#include <sys/stat.h>

#include "replay/base/log.h"

enum {
	/* Words that are looked at after a miss, and after loading what other programs need. */
	WORDS_PER_MISS = 512,
	FEWEST_WORDS = 2048,
	WORDS_PER_LOAD = 128 * 1024,

	/* In a smaller arena, the room that a segment leaves unused would matter. */
	FEWEST_SEGMENTS_PER_ARENA = 4,
	IN_ALL_LISTS = (1 << LIST_KINDS) - 1,
};

struct build_request {
	const struct cache *cache;
	const struct module_code *code;
};

static uint64_t own_identity;

/* Another build of backtrail may translate in another way. */
static void identify_ourselves(void)
{
	const char *off = getenv("BACKTRAIL_NO_CACHE");
	struct stat status;

	if ((off && *off) || stat("/proc/self/exe", &status) < 0)
		return;

	uint64_t facts[] = { status.st_ino, status.st_size, status.st_mtim.tv_sec,
			     status.st_mtim.tv_nsec };
	own_identity = hash_bytes(facts, sizeof(facts), 0);
}

/*
 * A restartable sequence is noticed when the code before it is translated. So a process that has
 * one lists nothing, and such code is never loaded. Nor does a key say where blocks had to stop.
 */
static bool is_enabled(const struct cache *cache)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, identify_ourselves);
	return own_identity && cache->arenas.count && !cache->stops_before &&
	       !atomic_load(&cache->rseq->is_used) &&
	       cache->arenas.items[0]->size >= FEWEST_SEGMENTS_PER_ARENA * SCRATCH_ARENA_SIZE;
}

static uint64_t store_key(const struct cache *cache, const struct persisted_range *range,
			  enum list_kind kind)
{
	uint64_t facts[] = { range->keys[kind], cache_variant(cache),
			     is_relocatable(&range->code) ? UINT64_MAX : range->code.bias };

	return hash_bytes(facts, sizeof(facts), own_identity);
}

static struct persisted_range *range_at(const persisted_range_vector *ranges, uint64_t address)
{
	size_t before = vector_partition(range, ranges, range->code.start <= address);
	struct persisted_range *range = before ? &ranges->items[before - 1] : NULL;

	return range && address < range->code.end ? range : NULL;
}

static void list_blocks(const struct persistence *persistence, const struct cache *cache,
			const struct persisted_range *range, enum list_kind kind)
{
	AUTO_VECTOR block_list list = { 0 };

	vector_for_each(each, &persistence->unlisted) {
		const struct block *block = *each;
		struct listed_block listed = { block->address - range->code.bias, block->insns_run,
					       block_has_ibl_stub(block) };

		if (block->address >= range->code.start && block->address < range->code.end &&
		    block->mapping == range->code.mapping && !(block->listed_in >> kind & 1))
			error_free(vector_push(&list, listed));
	}
	if (list.count)
		store_add(store_key(cache, range, kind), &list);
}

void persistence_list_blocks(struct persistence *persistence, const struct cache *cache)
{
	if (!persistence->unlisted.count)
		return;
	vector_for_each(range, &persistence->ranges) {
		for (size_t kind = 0; kind < LIST_KINDS && range->was_tried && is_enabled(cache);
		     kind++)
			list_blocks(persistence, cache, range, kind);
	}
	vector_for_each(block, &persistence->unlisted)
		(*block)->listed_in = IN_ALL_LISTS;
	vector_deinit(&persistence->unlisted);
}

static bool is_same_code(const struct persisted_range *a, const struct persisted_range *b)
{
	return a && a->code.bias == b->code.bias && a->keys[LIST_OWN] == b->keys[LIST_OWN];
}

void persistence_set_ranges(struct persistence *persistence, const struct cache *cache,
			    persisted_range_vector *ranges)
{
	bool loses_range = false;

	vector_for_each(range, ranges) {
		const struct persisted_range *old =
			range_at(&persistence->ranges, range->code.start);

		range->was_tried = is_same_code(old, range) && old->was_tried;
	}
	vector_for_each(old, &persistence->ranges)
		loses_range |= !is_same_code(range_at(ranges, old->code.start), old);
	if (loses_range)
		persistence_list_blocks(persistence, cache);
	load_deinit(&persistence->load);
	vector_deinit(&persistence->ranges);
	persistence->ranges = *ranges;
	*ranges = (persisted_range_vector){ 0 };
}

static struct bkt_error *build(void *argument, const block_list *list, byte_vector *ret)
{
	const struct build_request *request = argument;

	LOG(LOG_TRANSLATE, "persisting %zu blocks at %#lx", list->count, request->code->start);
	return build_persisted_cache(request->cache, request->code, list, ret);
}

static struct bkt_error *begin_load(struct persistence *persistence, const struct cache *cache,
				    const struct persisted_range *range)
{
	struct build_request request = { cache, &range->code };
	struct load *load = &persistence->load;

	TRY(vector_reserve(&persistence->loaded, persistence->loaded.count + 1));
	for (size_t kind = 0; kind < LIST_KINDS; kind++) {
		struct persisted_cache *found =
			store_get(store_key(cache, range, kind), build, &request);

		if (!found)
			continue;
		persistence->loaded.items[persistence->loaded.count++] = found;
		if (kind == LIST_OWN)
			return load_init(load, cache, found, &range->code, IN_ALL_LISTS);
		persistence->words_left += WORDS_PER_LOAD;
		return load_init(load, cache, found, &range->code, 1 << LIST_GENERAL);
	}
	return NULL;
}

/* False if it waits for an arena. */
static bool finish_load(struct load *load, struct cache *cache)
{
	bool needs_arena = false;

	if (!load->blocks)
		return true;
	error_free(load_continue(load, cache, &needs_arena));
	if (needs_arena)
		return false;
	LOG(LOG_TRANSLATE, "loaded %zu of the %s %lu blocks at %#lx", load->count,
	    load->listed_in == IN_ALL_LISTS ? "program's" : "module's", load->header->list_size,
	    load->code.start);
	load_deinit(load);
	return true;
}

bool persistence_load(struct persistence *persistence, struct cache *cache, uint64_t address)
{
	struct persisted_range *range = range_at(&persistence->ranges, address);
	struct load *load = &persistence->load;

	if (!range || !is_enabled(cache))
		return true;
	if (!range->was_tried) {
		range->was_tried = true;
		load_deinit(load);
		error_free(begin_load(persistence, cache, range));
	}
	/* The arena will be added near ADDRESS. */
	return load->code.start != range->code.start || finish_load(load, cache);
}

void persistence_skip_load(struct persistence *persistence, uint64_t address)
{
	struct persisted_range *range = range_at(&persistence->ranges, address);

	if (range)
		range->was_tried = true;
}

void persistence_note_miss(struct persistence *persistence)
{
	persistence->words_left = MAX(persistence->words_left + WORDS_PER_MISS, FEWEST_WORDS);
}

/* About half of what is translated never runs, and later processes need not have that. */
void persistence_scan(struct persistence *persistence, const struct cache *cache,
		      const uint32_t *ring, size_t size, uint64_t start, uint64_t end)
{
	if (end <= start || !persistence->words_left || !is_enabled(cache))
		return;

	uint64_t count = MIN(MIN(end - start, size), persistence->words_left);
	for (uint64_t position = start; position < start + count; position++) {
		const struct exit *exit = cache_exit(cache, ring[position & (size - 1)]);
		struct block *block = exit ? exit->block : NULL;

		if (!block || block->insns_run >= exit->insn_count ||
		    block->listed_in == IN_ALL_LISTS || block->is_superblock || block->changing)
			continue;
		if (!block->insns_run)
			error_free(vector_push(&persistence->unlisted, block));
		block->insns_run = exit->insn_count;
	}
	persistence->words_left -= count;
}

void persistence_flush(struct persistence *persistence, const struct cache *cache)
{
	persistence_list_blocks(persistence, cache);
	load_deinit(&persistence->load);
	vector_for_each(loaded, &persistence->loaded)
		persisted_cache_release(*loaded);
	vector_deinit(&persistence->loaded);
	persistence->words_left = 0;
}

void persistence_deinit(struct persistence *persistence, const struct cache *cache)
{
	persistence_flush(persistence, cache);
	vector_deinit(&persistence->ranges);
}

#include "src/translate/persist/store.h"

#include <pthread.h>
#include <stdatomic.h>

#include "src/translate/persist/format.h"

/* What stays in memory for later processes. */
#define MAX_STORED_BYTES (192 * MIB)

enum {
	MAX_ENTRIES = 256,
	MAX_BLOCKS = 300 * 1000,
	/* A miss costs as much as translating this many blocks in one go. */
	MISS_COST = 8,
	/* A list is saved again once it has grown by this part of itself. */
	SAVE_FRACTION = 32,
};

struct entry {
	uint64_t key;
	block_list missed; /* A block is here once for each process that has needed it. */
	size_t unsaved;
	bool has_read_cache;
	bool is_building;
	struct persisted_cache *cache;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(struct entry) entries; /* The one that was used last comes last. */

void persisted_cache_release(struct persisted_cache *cache)
{
	if (!cache || atomic_fetch_sub(&cache->users, 1) > 1)
		return;
	cache_content_deinit(&cache->content);
	free(cache);
}

static struct persisted_cache *share(struct persisted_cache *cache)
{
	if (cache)
		atomic_fetch_add(&cache->users, 1);
	return cache;
}

/* Takes CONTENT over. */
static struct persisted_cache *make_cache(struct cache_content content)
{
	struct persisted_cache *cache = content.size ? malloc(sizeof(*cache)) : NULL;

	if (cache)
		*cache = (struct persisted_cache){ .users = 1, .content = content };
	else
		cache_content_deinit(&content);
	return cache;
}

/* Empty if memory is short. */
static struct cache_content copy_content(const byte_vector *bytes)
{
	uint8_t *copy = bytes->count ? allocate_pages(bytes->count) : NULL;

	if (!copy)
		return (struct cache_content){ 0 };
	return (struct cache_content){ memcpy(copy, bytes->items, bytes->count), bytes->count };
}

static uint64_t list_key(uint64_t key)
{
	return ~key;
}

static void save_list(struct entry *entry)
{
	cache_file_save(list_key(entry->key), entry->missed.items,
			entry->missed.count * sizeof(*entry->missed.items));
	entry->unsaved = 0;
}

static block_list load_list(uint64_t key)
{
	CLEANUP(cache_content_deinit) struct cache_content content = cache_file_load(list_key(key));
	const struct listed_block *blocks = (const void *)content.bytes;
	block_list list = { 0 };

	if (blocks)
		error_free(vector_append(&list, blocks, content.size / sizeof(*blocks)));
	return list;
}

static void drop_old_entries(void)
{
	size_t kept = 0;
	size_t bytes = 0;

	for (size_t i = entries.count; i-- > 0;) {
		struct entry *entry = &entries.items[i];

		bytes += entry->missed.count * sizeof(*entry->missed.items);
		bytes += entry->cache ? entry->cache->content.size : 0;
		if (!kept++ || entry->is_building ||
		    (kept <= MAX_ENTRIES && bytes <= MAX_STORED_BYTES))
			continue;
		vector_deinit(&entry->missed);
		persisted_cache_release(entry->cache);
		vector_remove(&entries, i, 1);
	}
}

/* The result lasts as long as the lock is held. NULL if memory is short. */
static struct entry *find_entry(uint64_t key)
{
	size_t after = entries.count;
	struct entry entry = { .key = key };

	while (after && entries.items[after - 1].key != key)
		after--;
	if (after) {
		entry = entries.items[after - 1];
		vector_remove(&entries, after - 1, 1);
	}

	struct bkt_error *error = vector_push(&entries, entry);
	if (error) {
		error_free(error);
		return NULL;
	}
	if (!after)
		vector_last(&entries)->missed = load_list(key);
	drop_old_entries();
	return vector_last(&entries);
}

static int by_offset(const void *a, const void *b)
{
	return compare_numbers(((const struct listed_block *)a)->offset,
			       ((const struct listed_block *)b)->offset);
}

/* Leaves each offset once, with all that any of its copies asked for. */
static void merge_duplicates(block_list *list)
{
	size_t kept = 0;

	vector_sort(list, by_offset);
	vector_for_each(block, list) {
		struct listed_block *last = kept ? &list->items[kept - 1] : NULL;

		if (!last || last->offset != block->offset) {
			list->items[kept++] = *block;
			continue;
		}
		last->insn_count = MAX(last->insn_count, block->insn_count);
		last->with_ibl_stub |= block->with_ibl_stub;
	}
	list->count = kept;
}

static struct bkt_error *list_persisted_blocks(const struct persisted_cache *cache,
					       block_list *list)
{
	struct segment_view view;
	struct reader reader;

	if (!cache || !read_persisted_header(cache->content, &reader))
		return NULL;
	while (read_segment(&reader, &view)) {
		for (size_t i = 0; i < view.segment->block_count; i++) {
			const struct persisted_block *block = &view.blocks[i];

			TRY(vector_push(list,
					(struct listed_block){ block->offset, block->insn_count,
							       block->stub_size != 0 }));
		}
	}
	return NULL;
}

/* It is rebuilt once the misses have cost as much as that does. */
static bool is_due(const struct entry *entry)
{
	struct reader reader;
	const struct persisted_header *header =
		entry->cache ? read_persisted_header(entry->cache->content, &reader) : NULL;

	return !entry->is_building &&
	       entry->missed.count * MISS_COST > (header ? header->list_size : 0);
}

static struct bkt_error *translate_both(const struct persisted_cache *old, block_list *missed,
					build_function *build, void *argument, byte_vector *ret)
{
	TRY(list_persisted_blocks(old, missed));
	merge_duplicates(missed);
	if (missed->count > MAX_BLOCKS)
		return error_new(BKT_ERROR_UNSUPPORTED, "too many blocks");
	return build(argument, missed, ret);
}

/* It lets go of the lock meanwhile, and other processes then get the old cache. */
static struct entry *rebuild(struct entry *entry, build_function *build, void *argument)
{
	AUTO_VECTOR block_list missed = entry->missed;
	const struct persisted_cache *old = entry->cache;
	uint64_t key = entry->key;
	AUTO_VECTOR byte_vector bytes = { 0 };

	entry->missed = (block_list){ 0 };
	entry->is_building = true;
	pthread_mutex_unlock(&lock);

	struct bkt_error *error = translate_both(old, &missed, build, argument, &bytes);
	if (error)
		vector_deinit(&bytes);
	else
		cache_file_save(key, bytes.items, bytes.count);
	error_free(error);

	struct persisted_cache *built = make_cache(copy_content(&bytes));
	pthread_mutex_lock(&lock);
	entry = find_entry(key);
	entry->is_building = false;
	save_list(entry);
	if (built) {
		persisted_cache_release(entry->cache);
		entry->cache = built;
	}
	return entry;
}

struct persisted_cache *store_get(uint64_t key, build_function *build, void *argument)
{
	pthread_mutex_lock(&lock);
	struct entry *entry = find_entry(key);

	if (entry && !entry->has_read_cache) {
		entry->has_read_cache = true;
		entry->cache = make_cache(cache_file_load(key));
	}
	if (entry && is_due(entry))
		entry = rebuild(entry, build, argument);

	struct persisted_cache *cache = entry ? share(entry->cache) : NULL;
	pthread_mutex_unlock(&lock);
	return cache;
}

static void add(struct entry *entry, const block_list *blocks)
{
	/* A list whose cache nobody asks for would grow for ever. */
	if (entry->missed.count + blocks->count > 2 * (size_t)MAX_BLOCKS)
		merge_duplicates(&entry->missed);
	if (entry->missed.count + blocks->count > 2 * (size_t)MAX_BLOCKS)
		entry->missed.count = 0;
	error_free(vector_append(&entry->missed, blocks->items, blocks->count));
	entry->unsaved += blocks->count;
	if (entry->unsaved * SAVE_FRACTION > entry->missed.count)
		save_list(entry);
}

void store_add(uint64_t key, const block_list *blocks)
{
	pthread_mutex_lock(&lock);
	struct entry *entry = find_entry(key);

	if (entry)
		add(entry, blocks);
	pthread_mutex_unlock(&lock);
}

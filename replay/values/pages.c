/* Pages, stored once for each content. The head of a block lists the ids of those in it. */
#include <xxhash.h>

#include "replay/values/store.h"

enum {
	PAGES_PER_BLOCK = 24
};

void pages_deinit(struct page_store *pages)
{
	hash_map_deinit(&pages->places);
	vector_deinit(&pages->blocks);
	writer_deinit(&pages->open_ids);
	vector_deinit(&pages->content);
	loose_pages_deinit(&pages->loose);
	for (size_t i = 0; i < CACHED_PAGE_BLOCKS; i++)
		vector_deinit(&pages->cache[i].content);
}

page_id page_id_of(const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	return XXH3_64bits(bytes, RECORDED_PAGE_SIZE) ?: 1;
}

/* INDEX counts only the blocks of pages. A place is never 0. */
static uint64_t make_place(size_t index, size_t slot)
{
	return index * PAGES_PER_BLOCK + slot + 1;
}

static struct bkt_error *place_restored_pages(struct values *values)
{
	struct page_store *pages = &values->pages;

	for (; pages->placed_blocks < pages->blocks.count; pages->placed_blocks++) {
		size_t block = pages->blocks.items[pages->placed_blocks];
		size_t count = values->store.blocks.items[block]->content_size / RECORDED_PAGE_SIZE;
		struct reader ids = blocks_fields(&values->store, block);

		for (size_t slot = 0; slot < count; slot++)
			TRY(hash_map_put(&pages->places, reader_u64(&ids),
					 make_place(pages->placed_blocks, slot)));
	}
	return NULL;
}

struct bkt_error *pages_restore(struct values *values, size_t block)
{
	size_t size = values->store.blocks.items[block]->content_size;
	size_t count = size / RECORDED_PAGE_SIZE;
	struct reader ids = blocks_fields(&values->store, block);

	if (size % RECORDED_PAGE_SIZE || count > PAGES_PER_BLOCK ||
	    !reader_bytes(&ids, count * sizeof(page_id)))
		return blocks_damage(&values->store, block, "pages are past the format's limits");
	return vector_push(&values->pages.blocks, block);
}

struct bkt_error *pages_seal(struct values *values)
{
	struct page_store *pages = &values->pages;
	size_t block = 0;

	if (!pages->content.count)
		return NULL;
	TRY(vector_reserve(&pages->blocks, pages->blocks.count + 1));
	TRY(blocks_add(&values->store, BLOCK_PAGES, &pages->open_ids, &pages->content,
		       NORMAL_COMPRESSION, &block));
	pages->open_ids.bytes.count = 0;
	pages->placed_blocks++;
	return vector_push(&pages->blocks, block);
}

bool values_has_page(struct values *values, page_id id)
{
	error_free(place_restored_pages(values));
	return hash_map_get(&values->pages.places, id) || loose_pages_has(&values->pages.loose, id);
}

static struct bkt_error *add_to_block(struct values *values, page_id id,
				      const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	struct page_store *pages = &values->pages;
	const size_t full_size = (size_t)PAGES_PER_BLOCK * RECORDED_PAGE_SIZE;

	TRY(place_restored_pages(values));
	if (hash_map_get(&pages->places, id))
		return NULL;
	if (pages->content.count == full_size) {
		TRY(pages_seal(values));
		TRY(blocks_check_room(&values->store));
	}
	TRY(vector_reserve(&pages->content, full_size));
	TRY(vector_reserve(&pages->open_ids.bytes, PAGES_PER_BLOCK * sizeof(id)));
	TRY(hash_map_put(
		&pages->places, id,
		make_place(pages->blocks.count, pages->content.count / RECORDED_PAGE_SIZE)));
	writer_u64(&pages->open_ids, id);
	loose_pages_remove(&pages->loose, id);
	return vector_append(&pages->content, bytes, RECORDED_PAGE_SIZE);
}

static struct bkt_error *hold(struct page_store *pages, page_id id,
			      const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	return hash_map_get(&pages->places, id) ? NULL : loose_pages_hold(&pages->loose, id, bytes);
}

/* A window's pages stay loose: most are soon replaced, and one could not be freed from a block. */
struct bkt_error *values_add_page(struct values *values, page_id id,
				  const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	return values->window_size ? hold(&values->pages, id, bytes)
				   : add_to_block(values, id, bytes);
}

struct bkt_error *values_hold_page(struct values *values, const uint8_t bytes[RECORDED_PAGE_SIZE],
				   page_id *ret)
{
	page_id id = page_id_of(bytes);

	TRY(hold(&values->pages, id, bytes));
	*ret = id;
	return NULL;
}

void values_release_page(struct values *values, page_id id)
{
	if (id)
		loose_pages_release(&values->pages.loose, id);
}

struct bkt_error *values_keep_page(struct values *values, page_id id)
{
	uint8_t bytes[RECORDED_PAGE_SIZE];

	if (values->window_size || !loose_pages_has(&values->pages.loose, id))
		return NULL;
	TRY(loose_pages_read(&values->pages.loose, id, bytes));
	return add_to_block(values, id, bytes);
}

static struct bkt_error *read_block(struct values *values, size_t block, const byte_vector **ret)
{
	struct page_store *pages = &values->pages;
	struct cached_pages *oldest = pages->cache;

	for (struct cached_pages *each = pages->cache; each < pages->cache + CACHED_PAGE_BLOCKS;
	     each++) {
		if (each->content.count && each->block == block) {
			each->last_use = ++pages->clock;
			*ret = &each->content;
			return NULL;
		}
		if (each->last_use < oldest->last_use)
			oldest = each;
	}
	oldest->block = block;
	oldest->last_use = ++pages->clock;
	*ret = &oldest->content;
	return blocks_read(&values->store, block, &oldest->content);
}

struct bkt_error *values_read_page(struct values *values, page_id id,
				   uint8_t ret[RECORDED_PAGE_SIZE])
{
	struct page_store *pages = &values->pages;
	const byte_vector *content = &pages->content;
	size_t block = OPEN_BLOCK;

	if (loose_pages_has(&pages->loose, id))
		return loose_pages_read(&pages->loose, id, ret);
	TRY(place_restored_pages(values));

	uint64_t place = hash_map_get(&pages->places, id);
	if (!place)
		return blocks_damage(&values->store, OPEN_BLOCK, "a page is missing");

	size_t index = (place - 1) / PAGES_PER_BLOCK;
	size_t slot = (place - 1) % PAGES_PER_BLOCK;
	if (index < pages->blocks.count) {
		block = pages->blocks.items[index];
		TRY(read_block(values, block, &content));
	}
	memcpy(ret, content->items + slot * RECORDED_PAGE_SIZE, RECORDED_PAGE_SIZE);
	if (page_id_of(ret) != id)
		return blocks_damage(&values->store, block, "a page does not match its hash");
	return NULL;
}

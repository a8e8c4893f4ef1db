#include "src/replayer/memory/page_store.h"

struct kept_page {
	uint8_t bytes[RECORDED_PAGE_SIZE];
	bool is_marked;
};

static struct kept_page *find(const struct page_store *store, page_id id)
{
	return (struct kept_page *)(uintptr_t)hash_map_get(&store->pages, id);
}

void page_store_deinit(struct page_store *store)
{
	hash_map_for_each(entry, &store->pages)
		free((void *)(uintptr_t)entry->value);
	hash_map_deinit(&store->pages);
}

struct bkt_error *page_store_add(struct page_store *store, page_id id,
				 const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	if (find(store, id))
		return NULL;

	AUTO_FREE struct kept_page *page = malloc(sizeof(*page));
	if (!page)
		return error_no_memory();
	memcpy(page->bytes, bytes, sizeof(page->bytes));
	page->is_marked = false;
	TRY(hash_map_put(&store->pages, id, (uintptr_t)page));
	page = NULL;
	return NULL;
}

struct bkt_error *page_store_read(struct page_store *store, page_id id,
				  uint8_t ret[RECORDED_PAGE_SIZE])
{
	const struct kept_page *page = find(store, id);

	if (!page)
		return values_read_page(store->values, id, ret);
	memcpy(ret, page->bytes, sizeof(page->bytes));
	return NULL;
}

void page_store_mark(struct page_store *store, const struct memory_state *state)
{
	vector_for_each(listed, &state->pages) {
		struct kept_page *page = find(store, listed->content);

		if (page)
			page->is_marked = true;
	}
}

struct bkt_error *page_store_sweep(struct page_store *store)
{
	AUTO_VECTOR u64_vector unused = { 0 };

	hash_map_for_each(entry, &store->pages) {
		struct kept_page *page = (struct kept_page *)(uintptr_t)entry->value;

		if (!page->is_marked)
			TRY(vector_push(&unused, entry->key));
		page->is_marked = false;
	}
	vector_for_each(id, &unused) {
		free(find(store, *id));
		hash_map_remove(&store->pages, *id);
	}
	return NULL;
}

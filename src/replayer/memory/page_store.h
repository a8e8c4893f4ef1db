/* The pages of snapshots, by their content, in front of those of the recording. */
#ifndef BACKTRAIL_REPLAYER_MEMORY_PAGE_STORE_H
#define BACKTRAIL_REPLAYER_MEMORY_PAGE_STORE_H

#include "replay/base/hash_map.h"
#include "src/replayer/memory/memory_state.h"

struct page_store {
	struct values *values;
	struct hash_map pages;
};

void page_store_deinit(struct page_store *store);

MUST_CHECK struct bkt_error *page_store_add(struct page_store *store, page_id id,
					    const uint8_t bytes[RECORDED_PAGE_SIZE]);
MUST_CHECK struct bkt_error *page_store_read(struct page_store *store, page_id id,
					     uint8_t ret[RECORDED_PAGE_SIZE]);

/* A sweep frees the pages that have not been marked since the last one. */
void page_store_mark(struct page_store *store, const struct memory_state *state);
MUST_CHECK struct bkt_error *page_store_sweep(struct page_store *store);

#endif

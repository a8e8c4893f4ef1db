/*
 * Pages that may never be saved, and so are not worth compressing. They lie in a temporary file,
 * once for each content, until the last reference to them goes. Freed slots are used again.
 */
#ifndef BACKTRAIL_VALUES_LOOSE_PAGES_H
#define BACKTRAIL_VALUES_LOOSE_PAGES_H

#include "replay/base/hash_map.h"
#include "replay/values/values.h"

enum {
	/* One table for a gigabyte of pages would hold the program up when it grew. */
	LOOSE_PAGE_TABLES = 64
};

struct loose_pages {
	int fd; /* Or -1. */
	/* By id: the count of references, above 32 bits for the slot. */
	struct hash_map places[LOOSE_PAGE_TABLES];
	size_t count;
	u64_vector used;   /* A bit for each slot. */
	size_t first_free; /* No earlier word has a free slot. */

	/* Pages for consecutive slots are written together. */
	uint32_t first_waiting;
	byte_vector waiting;
};

void loose_pages_init(struct loose_pages *pages);
void loose_pages_deinit(struct loose_pages *pages);

static inline bool loose_pages_has(const struct loose_pages *pages, page_id id)
{
	return hash_map_get(&pages->places[id % LOOSE_PAGE_TABLES], id);
}

/* Adds a reference, and the page if that is the first. */
MUST_CHECK struct bkt_error *loose_pages_hold(struct loose_pages *pages, page_id id,
					      const uint8_t bytes[RECORDED_PAGE_SIZE]);

/* These take one reference away, or all. They ignore a page that is not here. */
void loose_pages_release(struct loose_pages *pages, page_id id);
void loose_pages_remove(struct loose_pages *pages, page_id id);

/* The page is here. */
MUST_CHECK struct bkt_error *loose_pages_read(const struct loose_pages *pages, page_id id,
					      uint8_t ret[RECORDED_PAGE_SIZE]);

#endif

/*
 * Writable code need not be compared before each block while its page is watched: protected, so
 * that we hear of a write before it happens. The caller holds the translator's lock.
 */
#ifndef BACKTRAIL_TRANSLATE_CACHE_WATCH_H
#define BACKTRAIL_TRANSLATE_CACHE_WATCH_H

#include "src/process/pages/pagemap.h"

struct cache;

/* All zeros is a page that will be watched as soon as its code is needed. */
struct page_watch {
	enum {
		PAGE_UNWATCHED,
		PAGE_WATCHED,
		PAGE_BUSY, /* It is written too often to be watched. */
	} state;
	unsigned busy_spells; /* In a row. Each lasts twice as long as the one before. */
	int64_t until_ns; /* When its faults will have been forgotten, or it is no longer busy. */
};

/* All zeros watches nothing. */
struct write_watch {
	bool is_on;
	int userfault_fd;
	page_range_vector watchable;
	page_range_vector registered;
	u64_vector busy_pages;
	int64_t until_ns; /* As for a page, but for the faults of all. */
};

/* After each change of the mappings that touches code. WRITABLE_CODE is private and anonymous. */
MUST_CHECK struct bkt_error *watch_follow_space(struct cache *cache,
						const page_range_vector *writable_code);

/* Begins to watch with FD, a userfaultfd of the process. */
void watch_begin(struct cache *cache, int fd);

/* Whether the page of ADDRESS is watched now. */
bool watch_page(struct cache *cache, uint64_t address);

/*
 * A write to ADDRESS has faulted. Its page is watched no more, though it is still protected. With
 * IS_BUSY it stays so for a while.
 */
void watch_note_write(struct cache *cache, uint64_t address, bool is_busy);

/* Lets busy pages whose time is over be watched again. */
void watch_retry_busy_pages(struct cache *cache);

/* Before the descriptor is closed. */
void watch_end(struct cache *cache);

/* Likewise, when we have crashed. It allocates nothing. */
void watch_abandon(struct cache *cache);

#endif

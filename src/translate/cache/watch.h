/*
 * Writable code need not be compared before each block while its page is watched: protected, so
 * that we hear of a write before it happens. The caller holds the translator's lock.
 */
#ifndef BACKTRAIL_TRANSLATE_CACHE_WATCH_H
#define BACKTRAIL_TRANSLATE_CACHE_WATCH_H

#include "src/translate/cache/cache.h"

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

/* Before we wait for a thread with the lock held: lets it write to ADDRESS without a fault. */
void watch_allow_write(struct cache *cache, uint64_t address);

/* Lets busy pages whose time is over be watched again. */
void watch_retry_busy_pages(struct cache *cache);

/* Before the descriptor is closed. */
void watch_end(struct cache *cache);

/* Likewise, when we have crashed. It allocates nothing. */
void watch_abandon(struct cache *cache);

#endif

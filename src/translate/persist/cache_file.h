/*
 * Files under $XDG_CACHE_HOME/backtrail/blocks. They only save time, so no failure is reported:
 * a file that is damaged, or is not the user's own, is one that is missing.
 */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_CACHE_FILE_H
#define BACKTRAIL_TRANSLATE_PERSIST_CACHE_FILE_H

#include "replay/base/vector.h"

/* The bytes are from allocate_pages(). All zeros is empty. */
struct cache_content {
	uint8_t *bytes;
	size_t size;
};

void cache_content_deinit(struct cache_content *content);

/* What was saved under KEY, or nothing. */
struct cache_content cache_file_load(uint64_t key);

/* Replaces the file in one step, and removes those that were used longest ago to make room. */
void cache_file_save(uint64_t key, const void *bytes, size_t size);

#endif

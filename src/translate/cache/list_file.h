/*
 * Block lists on disk, under $XDG_CACHE_HOME/backtrail/blocks. They only save time, so no failure
 * is reported: a file that is missing, damaged or not the user's own is an empty list.
 */
#ifndef BACKTRAIL_TRANSLATE_CACHE_LIST_FILE_H
#define BACKTRAIL_TRANSLATE_CACHE_LIST_FILE_H

#include "replay/base/vector.h"

enum {
	MAX_LIST_ENTRIES = 500 * 1000
};

/* Appends to ENTRIES. */
void list_file_load(uint64_t key, u64_vector *entries);

/* Replaces the file in one step, and removes those that were used longest ago to make room. */
void list_file_save(uint64_t key, const u64_vector *entries);

#endif

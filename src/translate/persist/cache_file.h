/*
 * Files under $XDG_CACHE_HOME/backtrail/blocks. They only save time, so no failure is reported:
 * a file that is damaged, or is not the user's own, is one that is missing.
 */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_CACHE_FILE_H
#define BACKTRAIL_TRANSLATE_PERSIST_CACHE_FILE_H

#include "replay/base/vector.h"

/* What was saved under KEY, or nothing. */
byte_vector cache_file_load(uint64_t key);

/* Replaces the file in one step, and removes those that were used longest ago to make room. */
void cache_file_save(uint64_t key, const void *bytes, size_t size);

#endif

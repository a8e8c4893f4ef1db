/* Translates a block list into a persisted cache. */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_BUILD_H
#define BACKTRAIL_TRANSLATE_PERSIST_BUILD_H

#include "src/translate/cache/cache.h"
#include "src/translate/persist/store.h"

/* Code that cannot change, from a module that has a build ID. */
struct module_code {
	uint64_t start;
	uint64_t end;
	uint64_t bias;
	mapping_id mapping;
};

/* Low addresses get shorter instructions, so their translations fit no other place. */
static inline bool is_relocatable(const struct module_code *code)
{
	return code->start >= 8 * GIB;
}

/* Reads the module of CODE from the process of CACHE, and translates it as CACHE would. */
MUST_CHECK struct bkt_error *build_persisted_cache(const struct cache *cache,
						   const struct module_code *code,
						   const block_list *list, byte_vector *ret);

#endif

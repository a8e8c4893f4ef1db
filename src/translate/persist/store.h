/*
 * What all processes share for one key: a persisted cache, and a block list of what they have
 * needed beyond it. Later runs read both from disk. Any thread may call these.
 */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_STORE_H
#define BACKTRAIL_TRANSLATE_PERSIST_STORE_H

#include "src/translate/persist/cache_file.h"

struct listed_block {
	uint32_t offset;     /* In the module's own addresses. */
	uint16_t insn_count; /* How many are worth translating. */
	uint16_t with_ibl_stub;
};

typedef VECTOR(struct listed_block) block_list;

/* It never changes. Blocks that were loaded from it point into it. */
struct persisted_cache {
	_Atomic unsigned users;
	struct cache_content content;
};

void persisted_cache_release(struct persisted_cache *cache);

/* Translates LIST, which is sorted and has each offset once, and appends the result to RET. */
typedef struct bkt_error *build_function(void *argument, const block_list *list, byte_vector *ret);

/*
 * The persisted cache for KEY, or NULL. If its list has grown long enough to make that pay, it is
 * first built anew. The caller releases it.
 */
struct persisted_cache *store_get(uint64_t key, build_function *build, void *argument);

/* A process has needed these blocks, and the persisted cache did not have them. */
void store_add(uint64_t key, const block_list *blocks);

#endif

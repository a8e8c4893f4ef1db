/* Copies a persisted cache into a process's arenas. */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_LOAD_H
#define BACKTRAIL_TRANSLATE_PERSIST_LOAD_H

#include "src/translate/persist/build.h"
#include "src/translate/persist/format.h"

struct pending_link {
	exit_id exit;
	uint32_t target;
};

/* A load can be left, while the main thread adds an arena, and taken up again. */
struct load {
	struct module_code code;
	uint8_t listed_in; /* For its blocks. */
	unsigned variant;  /* They fit only a cache that is still of this one. */
	const struct persisted_header *header;
	struct reader segments; /* Those that are left. */
	struct block **blocks;  /* By index. NULL for those that have not been loaded. */
	VECTOR(struct pending_link) links;
	size_t count;
};

/* PERSISTED must last as long as the blocks that are loaded from it. */
MUST_CHECK struct bkt_error *load_init(struct load *load, const struct cache *cache,
				       const struct persisted_cache *persisted,
				       const struct module_code *code, uint8_t listed_in);
void load_deinit(struct load *load);

/* A block is taken only if the process's memory holds the very bytes that it was made from. */
MUST_CHECK struct bkt_error *load_continue(struct load *load, struct cache *cache,
					   bool *needs_arena);

#endif

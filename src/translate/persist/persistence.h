/*
 * One process's use of persisted caches. At its first miss in a module, it loads what earlier
 * processes have needed there; and it tells the store what it needs beyond that. The caller holds
 * the translator's lock. All of this only saves time, so no failure is reported.
 */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_PERSISTENCE_H
#define BACKTRAIL_TRANSLATE_PERSIST_PERSISTENCE_H

#include "src/translate/persist/load.h"

enum list_kind {
	LIST_OWN,     /* Of this program, when its recording starts where this one has. */
	LIST_GENERAL, /* Of every process that has had the module: a parent, or other programs. */
	LIST_KINDS,
};

struct persisted_range {
	struct module_code code;
	uint64_t keys[LIST_KINDS];
	bool was_tried;
};

typedef VECTOR(struct persisted_range) persisted_range_vector;
typedef VECTOR(struct persisted_cache *) persisted_cache_vector;

/* All zeros is empty. */
struct persistence {
	persisted_range_vector ranges; /* Sorted. */
	persisted_cache_vector loaded;
	struct load load; /* While it waits for an arena. */

	block_vector unlisted; /* They have been seen to run. */
	uint64_t words_left;   /* How many more of the rings' words are worth looking at. */
};

/* Takes RANGES over. */
void persistence_set_ranges(struct persistence *persistence, const struct cache *cache,
			    persisted_range_vector *ranges);

/* A thread needs ADDRESS. False if the main thread must add an arena for it first. */
bool persistence_load(struct persistence *persistence, struct cache *cache, uint64_t address);

/* The module at ADDRESS has its blocks already. */
void persistence_skip_load(struct persistence *persistence, uint64_t address);

/* A block has been translated, so the rings are about to show what else has been needed. */
void persistence_note_miss(struct persistence *persistence);

/* Looks at the words of a RING of SIZE from position START up to END. */
void persistence_scan(struct persistence *persistence, const struct cache *cache,
		      const uint32_t *ring, size_t size, uint64_t start, uint64_t end);

/* Tells the store of the blocks that have run since the last call. */
void persistence_list_blocks(struct persistence *persistence, const struct cache *cache);

/* Both come just before the blocks of CACHE go. What has been loaded once is not loaded again. */
void persistence_flush(struct persistence *persistence, const struct cache *cache);
void persistence_deinit(struct persistence *persistence, const struct cache *cache);

#endif

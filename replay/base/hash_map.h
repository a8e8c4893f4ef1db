/* The one hash table: 64-bit keys to 64-bit values. All zeros is an empty map. */
#ifndef BACKTRAIL_BASE_HASH_MAP_H
#define BACKTRAIL_BASE_HASH_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "replay/base/error.h"

struct hash_entry {
	uint64_t key;
	uint64_t value; /* Never 0, which marks a free entry. */
};

struct hash_map {
	struct hash_entry *entries;
	size_t count;
	size_t capacity;
};

void hash_map_deinit(struct hash_map *map);

/* The value under KEY, or 0. */
uint64_t hash_map_get(const struct hash_map *map, uint64_t key);

/* Adds or replaces. VALUE is not 0. */
MUST_CHECK struct bkt_error *hash_map_put(struct hash_map *map, uint64_t key, uint64_t value);

void hash_map_remove(struct hash_map *map, uint64_t key);

/*
 * A key for longer content; chain calls through SEED. Different content can give the same key:
 * compare what is found, and try KEY + 1 if it differs.
 */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

/* Declares ENTRY as a pointer to each entry in use. The map must not change meanwhile. */
#define hash_map_for_each(entry, map)                                                              \
	for (struct hash_entry * (entry) = (map)->entries;                                         \
	     (entry) && (entry) < (map)->entries + (map)->capacity; (entry)++)                     \
		if ((entry)->value)

#endif

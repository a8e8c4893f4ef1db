#include "replay/base/hash_map.h"

#include <assert.h>
#include <string.h>

#include "replay/base/util.h"

enum {
	FIRST_CAPACITY = 16,
	HALF_WORD_BITS = 32,
};

/* 2^64 divided by the golden ratio: spreads neighbouring keys. */
static const uint64_t spread = 0x9e3779b97f4a7c15;

static uint64_t mix(uint64_t value)
{
	value *= spread;
	return value ^ (value >> HALF_WORD_BITS);
}

/* The entry that holds KEY, or the free one where it belongs. */
static struct hash_entry *probe(const struct hash_map *map, uint64_t key)
{
	size_t mask = map->capacity - 1;
	size_t index = mix(key) & mask;

	while (map->entries[index].value && map->entries[index].key != key)
		index = (index + 1) & mask;
	return &map->entries[index];
}

static struct bkt_error *grow(struct hash_map *map)
{
	struct hash_map grown = {
		.count = map->count,
		.capacity = MAX(map->capacity * 2, (size_t)FIRST_CAPACITY),
	};
	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!grown.entries)
		return error_no_memory();

	hash_map_for_each(entry, map)
		*probe(&grown, entry->key) = *entry;
	free(map->entries);
	*map = grown;
	return NULL;
}

void hash_map_deinit(struct hash_map *map)
{
	free(map->entries);
	*map = (struct hash_map){ 0 };
}

uint64_t hash_map_get(const struct hash_map *map, uint64_t key)
{
	return map->count ? probe(map, key)->value : 0;
}

struct bkt_error *hash_map_put(struct hash_map *map, uint64_t key, uint64_t value)
{
	assert(value);
	if (map->count >= map->capacity / 2)
		TRY(grow(map));

	struct hash_entry *entry = probe(map, key);
	if (!entry->value)
		map->count++;
	*entry = (struct hash_entry){ .key = key, .value = value };
	return NULL;
}

void hash_map_remove(struct hash_map *map, uint64_t key)
{
	if (!hash_map_get(map, key))
		return;

	struct hash_entry *removed = probe(map, key);
	removed->value = 0;
	map->count--;

	/* Entries that probed past the removed one must stay reachable. */
	size_t mask = map->capacity - 1;
	size_t index = (size_t)(removed - map->entries + 1) & mask;
	for (; map->entries[index].value; index = (index + 1) & mask) {
		struct hash_entry moved = map->entries[index];
		map->entries[index].value = 0;
		*probe(map, moved.key) = moved;
	}
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	uint64_t hash = mix(seed) + size;

	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t word = 0;
		memcpy(&word, (const uint8_t *)bytes + done, MIN(size - done, sizeof(word)));
		hash = mix(hash ^ word);
	}
	return hash;
}

/* Caches the run ids of each range of instructions, so that its code is decoded only once. */
#ifndef BACKTRAIL_DECODE_RANGE_CACHE_H
#define BACKTRAIL_DECODE_RANGE_CACHE_H

#include "replay/base/hash_map.h"
#include "replay/decode/insn_range.h"
#include "replay/trace.h"

enum range_fault {
	RANGE_OK,
	RANGE_NO_CODE,
	RANGE_BAD_INSN,
	RANGE_MISMATCH, /* The code cannot have run in the way that the range says. */
};

/* All that makes one range differ from another. */
struct range_key {
	uint64_t address;
	uint32_t extent; /* In instructions, or in bytes. */
	uint32_t form;
};

struct cached_range {
	struct range_key key;
	mapping_id mapping;
	uint32_t size;     /* In bytes, up to the fault if there is one. */
	uint32_t first_id; /* An index into the cache's IDS. */
	uint32_t id_count;
	uint8_t last_size; /* Of the last instruction. */
	uint8_t last;      /* enum insn_kind */
	uint8_t fault;     /* enum range_fault */
};

enum {
	RECENT_RANGE_BITS = 14,
};

/* Set TRACE, and leave the rest zero. */
struct range_cache {
	struct trace *trace;
	VECTOR(struct cached_range) ranges;
	u32_vector ids;
	struct hash_map index;                   /* To one more than an index into RANGES. */
	uint32_t recent[1 << RECENT_RANGE_BITS]; /* A direct-mapped cache of INDEX. */
	byte_vector code;
	byte_vector sizes;
};

void range_cache_deinit(struct range_cache *cache);

/* RANGE begins in MAPPING. The result lasts until the next call. */
MUST_CHECK struct bkt_error *range_cache_find(struct range_cache *cache, const struct space *space,
					      mapping_id mapping, const struct insn_range *range,
					      const struct cached_range **ret);

size_t space_read_code(struct image *image, const struct space *space, uint64_t address,
		       void *buffer, size_t size);

static inline struct range_key range_key_of(const struct insn_range *range)
{
	uint64_t bytes = MIN(range->end - range->address, UINT32_MAX);

	return (struct range_key){
		.address = range->address,
		.extent = range->count ? range->count : (uint32_t)bytes,
		.form = (uint32_t)range->isa << 4 | !range->count << 3 |
			range->branches_at_end << 2 | range->not_taken << 1 | range->speculative,
	};
}

static inline bool range_has_key(const struct cached_range *range, struct range_key key,
				 mapping_id mapping)
{
	return range->key.address == key.address && range->key.extent == key.extent &&
	       range->key.form == key.form && range->mapping == mapping;
}

static inline size_t range_recent_index(struct range_key key)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;

	return (key.address ^ (uint64_t)key.extent << 32) * golden_ratio >>
	       (64 - RECENT_RANGE_BITS);
}

/* The quick part of range_cache_find(). NULL does not mean that the range is new. */
static inline const struct cached_range *range_cache_find_recent(const struct range_cache *cache,
								 mapping_id mapping,
								 const struct insn_range *range)
{
	struct range_key key = range_key_of(range);
	uint32_t number = cache->recent[range_recent_index(key)];

	if (!number || !range_has_key(&cache->ranges.items[number - 1], key, mapping))
		return NULL;
	return &cache->ranges.items[number - 1];
}

#endif

/* Turns each different block into run ids once. */
#ifndef BACKTRAIL_DECODE_BLOCK_CACHE_H
#define BACKTRAIL_DECODE_BLOCK_CACHE_H

#include "replay/base/hash_map.h"
#include "replay/decode/track.h"

enum block_fault {
	BLOCK_SOUND,
	BLOCK_NO_CODE,
	BLOCK_BAD_INSN,
	BLOCK_MISFIT, /* The code cannot have run in the way that the block says. */
};

/* All that makes one block differ from another. */
struct block_key {
	uint64_t address;
	uint32_t extent; /* In instructions, or in bytes. */
	uint32_t form;
};

struct cached_block {
	struct block_key key;
	mapping_id mapping;
	uint32_t size;     /* In bytes, up to the fault if there is one. */
	uint32_t first_id; /* An index into the cache's IDS. */
	uint32_t id_count;
	uint8_t last_size; /* Of the last instruction. */
	uint8_t last;      /* enum insn_kind */
	uint8_t fault;     /* enum block_fault */
};

enum {
	RECENT_BLOCK_BITS = 14,
};

/* All zeros, and a trace, is an empty cache. */
struct block_cache {
	struct trace *trace;
	VECTOR(struct cached_block) blocks;
	u32_vector ids;
	struct hash_map index;                   /* To one more than an index into BLOCKS. */
	uint32_t recent[1 << RECENT_BLOCK_BITS]; /* The same, for most of them, and quicker. */
	byte_vector code;
	byte_vector sizes;
};

void block_cache_deinit(struct block_cache *cache);

/* BLOCK begins in MAPPING. The result lasts until the next call. */
MUST_CHECK struct bkt_error *block_cache_find(struct block_cache *cache, const struct space *space,
					      mapping_id mapping, const struct block *block,
					      const struct cached_block **ret);

size_t space_read_code(struct image *image, const struct space *space, uint64_t address,
		       void *buffer, size_t size);

static inline struct block_key block_key_of(const struct block *block)
{
	uint64_t bytes = MIN(block->end - block->address, UINT32_MAX);

	return (struct block_key){
		.address = block->address,
		.extent = block->count ? block->count : (uint32_t)bytes,
		.form = (uint32_t)block->isa << 4 | !block->count << 3 |
			block->branches_at_end << 2 | block->not_taken << 1 | block->speculative,
	};
}

static inline bool block_has_key(const struct cached_block *block, struct block_key key,
				 mapping_id mapping)
{
	return block->key.address == key.address && block->key.extent == key.extent &&
	       block->key.form == key.form && block->mapping == mapping;
}

static inline size_t block_recent_slot(struct block_key key)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;

	return (key.address ^ (uint64_t)key.extent << 32) * golden_ratio >>
	       (64 - RECENT_BLOCK_BITS);
}

/* The quick part of block_cache_find(). NULL does not mean that the block is new. */
static inline const struct cached_block *
block_cache_recall(const struct block_cache *cache, mapping_id mapping, const struct block *block)
{
	struct block_key key = block_key_of(block);
	uint32_t number = cache->recent[block_recent_slot(key)];

	if (!number || !block_has_key(&cache->blocks.items[number - 1], key, mapping))
		return NULL;
	return &cache->blocks.items[number - 1];
}

#endif

/* The translations in the replay process: making them, linking them, and dropping them. */
#ifndef BACKTRAIL_REPLAYER_CACHE_CODE_CACHE_H
#define BACKTRAIL_REPLAYER_CACHE_CODE_CACHE_H

#include "src/replayer/cache/branch_bias.h"
#include "src/replayer/cache/codegen.h"
#include "src/replayer/memory/replay_memory.h"

struct code_cache;

/* It becomes the one that MEMORY tells of changes. BIAS outlasts it. */
MUST_CHECK struct bkt_error *code_cache_create(struct replay_memory *memory,
					       const struct branch_bias *bias,
					       struct code_cache **ret);
void code_cache_destroy(struct code_cache *cache);

/* Indirect branches are to lead to blocks of VARIANT, which is not careful. */
void code_cache_select(struct code_cache *cache, unsigned variant);

/* No new block goes through one of BREAKPOINTS, which may be NULL, and the old ones are dropped. */
void code_cache_avoid(struct code_cache *cache, const u64_vector *breakpoints);

/* Before any code is translated. PROBES outlast the cache. */
void code_cache_set_probes(struct code_cache *cache, const struct probe_set *probes);

/* Code at an address in STARTS, which outlasts the cache, is translated before it is reached. */
void code_cache_expect(struct code_cache *cache, const struct hash_map *starts);

/*
 * The offset of the block for ADDRESS, in the selected variant; 0 if the instruction there cannot
 * be replayed. With IS_INDIRECT, the table will lead there. Any older offset or point may be void.
 */
MUST_CHECK struct bkt_error *code_cache_find(struct code_cache *cache, uint64_t address,
					     bool is_careful, bool is_indirect, uint32_t *ret);

/* Drops the blocks that start at ADDRESS. */
void code_cache_drop(struct code_cache *cache, uint64_t address);

/* The last point at or before OFFSET, or NULL if that is in no block. */
const struct point *code_cache_point(const struct code_cache *cache, uint64_t offset);

/* False if there is no instruction that a replay can run. */
bool code_cache_decode(struct code_cache *cache, uint64_t address, struct guest_insn *ret);

#endif

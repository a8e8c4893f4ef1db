/* What lies at an address of a full recording, and what an instruction does there. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_MEMORY_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_MEMORY_H

#include "src/target/dataflow/heap.h"
#include "src/target/explain/story/story.h"
#include "src/target/explain/story/x86.h"

/* These four are about the mappings at the end, which need no replay. RIGHTS are region_flags. */
const struct memory_region *memory_region_at(struct story *story, uint64_t address);
bool memory_allows(struct story *story, uint64_t address, uint32_t rights);
bool memory_is_stack(struct story *story, uint64_t address);
bool memory_may_be_heap(struct story *story, uint64_t address);

/* Like dataflow_heap_block(), but with no replay for a stack or a file. A loss gives no block. */
MUST_CHECK struct bkt_error *memory_block_at(struct story *story, uint64_t address, uint64_t time,
					     struct heap_block *ret);

/* Whether AT is within a call of malloc() or one of its kin. */
bool memory_is_allocator(struct story *story, struct instant at);

/* The names of those, which end with NULL. */
extern const char *const allocator_functions[];

/* "a 64-byte block". */
const char *memory_block_text(struct story *story, const struct heap_block *block);

/* "24 bytes into a 64-byte block", or how far ADDRESS lies outside it. */
const char *memory_offset_text(struct story *story, uint64_t address,
			       const struct heap_block *block);

/* "24 bytes into a 64-byte block allocated at bill.c:12", "the global jobs+24" or "the stack". */
const char *memory_text(struct story *story, uint64_t address, const struct heap_block *block);

/* Tells where BLOCK was allocated, and then where it was freed. */
void memory_tell_release(struct story *story, const struct heap_block *block);

/* Of the instruction AT, with the registers that it had. */
MUST_CHECK struct bkt_error *memory_accesses_at(struct story *story, struct instant at,
						struct insn_accesses *ret);
MUST_CHECK struct bkt_error *memory_inputs_at(struct story *story, struct instant at,
					      struct insn_inputs *ret);

/* Whether AT reaches ADDRESS as a plain local variable or spill, and not through a pointer. */
bool memory_is_local(struct story *story, struct instant at, uint64_t address);

#endif

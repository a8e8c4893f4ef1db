/* A history as GDB takes it: blocks of straight-line code, as in a Branch Trace Store. */
#ifndef BACKTRAIL_REMOTE_PACKETS_BTRACE_BLOCK_H
#define BACKTRAIL_REMOTE_PACKETS_BTRACE_BLOCK_H

#include "src/target/state/thread_state.h"

/* END is the address of the last instruction. GDB shows a gap where that is below BEGIN. */
struct btrace_block {
	uint64_t begin;
	uint64_t end;
	uint64_t number; /* Of the first instruction. */
};

struct btrace_query {
	struct thread_state state; /* Whose memory GDB will decode from. */
	struct history *history;
	uint64_t first;
	uint64_t end; /* Numbers from FIRST up to END, */
	bool has_pc;  /* and then the instruction that runs next. */
	uint64_t pc;
	bool has_gap_before_pc;
	uint64_t limit; /* Only so many of the newest blocks. */
};

struct btrace_block_list {
	VECTOR(struct btrace_block) blocks; /* Oldest first. */
	bool is_cut;                        /* By the limit, or by an exec. */
};

/* The caller frees RET's blocks, even after a failure. */
MUST_CHECK struct bkt_error *btrace_collect_blocks(const struct btrace_query *query,
						   struct btrace_block_list *ret);

static inline bool btrace_block_is_gap(const struct btrace_block *block)
{
	return block->end < block->begin;
}

#endif

/* The blocks that a program allocated and freed, from the calls that it made to its allocator. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_HEAP_H
#define BACKTRAIL_TARGET_DATAFLOW_HEAP_H

#include "src/target/dataflow/dataflow.h"

struct heap_call {
	const char *function; /* "malloc", "operator delete", "mmap"; NULL if there was no call. */
	struct instant at;    /* Its first instruction, or the system call: see site_at(). */
};

struct heap_block {
	uint64_t address;
	uint64_t size; /* As it was asked for. */
	struct heap_call allocation;
	uint64_t allocated_time; /* When that call had returned. */
	/* The first two calls that freed it, before the time that was asked about. */
	struct heap_call release;
	struct heap_call second_release;
	struct search_loss loss; /* If it has a reason, nothing else is known. */
};

/*
 * The block that holds ADDRESS at TIME or, if none does, the last one that did. Without one,
 * RET->ALLOCATION.FUNCTION is NULL. A call of free() counts from its first instruction, so a block
 * that glibc aborts on has its second release. realloc() frees one block and allocates another.
 *
 * It replays from the allocation up to TIME, but for what earlier questions have replayed.
 */
MUST_CHECK struct bkt_error *dataflow_heap_block(struct dataflow *dataflow, uint64_t address,
						 uint64_t time, struct heap_block *ret);

#endif

/* The program's memory as a system call found it, or left it. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_CALL_MEMORY_H
#define BACKTRAIL_TARGET_SYSCALLS_CALL_MEMORY_H

#include "src/target/dataflow/dataflow.h"
#include "src/target/syscalls/row.h"

struct call_memory {
	struct dataflow *dataflow; /* NULL if nothing can be read. */
	struct timeline *timeline;
	uint64_t told_loss; /* A hash of the reason that the user has last been told. */
	uint64_t time;
	struct bkt_error *interruption; /* The caller's to return. It ends all reading. */
};

/* Frees an ERROR that only says that a value is not known, and returns any other. */
MUST_CHECK struct bkt_error *keep_interruption(struct bkt_error *error);

/* False unless all the bytes are known. Where values are lost, a notice says why. */
bool call_memory_read(struct call_memory *memory, uint64_t address, void *buffer, size_t size);

#endif

/* Finding the writes to a range of memory. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_WRITES_H
#define BACKTRAIL_TARGET_DATAFLOW_WRITES_H

#include "replay/history/query/cursor.h"
#include "src/target/dataflow/dataflow.h"

struct write {
	enum write_kind kind;
	struct instant at; /* The old bytes are there at AT.TIME, and the new ones at the next. */
	/* All that it wrote, which may be more or less than was asked about. */
	uint64_t address;
	uint64_t size;
	uint32_t syscall;    /* Its number, for the kinds that a system call makes. */
	uint64_t moved_from; /* For WRITE_MOVE: where ADDRESS was. */
	/* AT is a rep instruction that was interrupted, and has done this part by the next time. */
	bool is_unfinished;
	bool is_foreign; /* KIND is WRITE_NONE, since others may have written last. */
	struct search_loss loss;
};

/*
 * The first or, BACKWARD, the last write to any of SIZE bytes at ADDRESS by the instructions at
 * times START up to END. One that stores what was there already counts. For the one before a
 * write, search again with its time as END.
 */
MUST_CHECK struct bkt_error *dataflow_find_write(struct dataflow *dataflow, uint64_t address,
						 uint64_t size, enum direction direction,
						 uint64_t start, uint64_t end, struct write *ret);

/* The last one before TIME, by anybody. It is not known for memory that others can write. */
MUST_CHECK struct bkt_error *dataflow_last_write(struct dataflow *dataflow, uint64_t address,
						 uint64_t size, uint64_t time, struct write *ret);

#endif

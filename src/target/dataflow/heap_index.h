/*
 * Turns the probes in allocators into allocations and releases. Of each interval that is replayed,
 * for whatever reason, it keeps only which addresses those touched.
 */
#ifndef BACKTRAIL_TARGET_DATAFLOW_HEAP_INDEX_H
#define BACKTRAIL_TARGET_DATAFLOW_HEAP_INDEX_H

#include "src/target/dataflow/allocators.h"
#include "src/target/dataflow/dataflow.h"

struct heap_index;

enum heap_event_kind {
	HEAP_ALLOCATED,
	HEAP_RELEASING, /* At the start of the call. */
	HEAP_RELEASED,  /* These two are only for realloc() and its kin. */
	HEAP_KEPT,
	HEAP_UNSEEN, /* A call that allocates has ended, but no probe saw its result. */
};

struct heap_event {
	enum heap_event_kind kind;
	uint64_t address;
	uint64_t size;
	uint64_t time;
	const struct allocator *allocator;
	const struct probe_hit *call;
};

struct heap_visitor {
	void (*visit)(void *context, const struct heap_event *event);
	void *context;
};

MUST_CHECK struct bkt_error *heap_index_create(struct dataflow *dataflow, struct heap_index **ret);
void heap_index_destroy(struct heap_index *index);

/* It hears of no replay before this, or before its first visit. */
MUST_CHECK struct bkt_error *heap_index_listen(struct heap_index *index);

const struct allocators *heap_index_allocators(const struct heap_index *index);

/* How far a visit of INTERVAL must go to show all that touched ADDRESS by TIME. 0 if nothing did.
 */
uint64_t heap_index_visit_end(const struct heap_index *index, size_t interval, uint64_t address,
			      uint64_t time);

/*
 * Shows VISITOR what happened in INTERVAL, in order, at least up to time END. It leaves out the
 * ends of calls that began earlier. After a loss, forget what it has shown.
 */
MUST_CHECK struct bkt_error *heap_index_visit(struct heap_index *index, size_t interval,
					      uint64_t end, const struct heap_visitor *visitor,
					      struct search_loss *loss);

/* Shows it those ends, if they came after time START and may have given a block at ADDRESS. */
MUST_CHECK struct bkt_error *heap_index_visit_ends(struct heap_index *index, size_t interval,
						   uint64_t address, uint64_t start,
						   const struct heap_visitor *visitor,
						   struct search_loss *loss);

#endif

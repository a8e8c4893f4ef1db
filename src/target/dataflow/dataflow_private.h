/* What the questions share. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_DATAFLOW_PRIVATE_H
#define BACKTRAIL_TARGET_DATAFLOW_DATAFLOW_PRIVATE_H

#include "replay/image/common/names.h"
#include "src/target/dataflow/dataflow.h"
#include "src/target/dataflow/x86/operands.h"

#define FOREIGN_REASON "another process or the kernel can write that memory"

struct dataflow {
	struct timeline *timeline;
	struct trace *trace;
	struct names texts;
	struct change_log *changes;  /* NULL until it is needed. */
	struct run_effects *effects; /* Likewise. */
	struct heap_index *heap;
};

/* For a search, after which the replayer is at no known time. */
MUST_CHECK struct bkt_error *dataflow_borrow_replayer(struct dataflow *dataflow,
						      struct replayer **ret);

/* The checkpoint at which the program that runs at TIME began, or the recording did. */
MUST_CHECK struct bkt_error *dataflow_base_before(struct dataflow *dataflow, uint64_t time,
						  size_t *ret);

/* These are BKT_ERROR_NOT_FOUND where the values are not known. */
MUST_CHECK struct bkt_error *dataflow_thread_values(struct dataflow *dataflow, uint64_t time,
						    uint32_t thread, struct thread_values *ret);
MUST_CHECK struct bkt_error *dataflow_value(struct dataflow *dataflow, uint64_t time,
					    uint32_t thread, struct place place, uint64_t *ret);
/* What the instruction AT read from PLACE, which it did not also write. */
MUST_CHECK struct bkt_error *dataflow_input(struct dataflow *dataflow, const struct instant *at,
					    struct place place, uint64_t *ret);
MUST_CHECK struct bkt_error *dataflow_place_is_foreign(struct dataflow *dataflow, uint64_t time,
						       struct place place, bool *ret);
/* *RET is empty if nothing is mapped at ADDRESS. */
MUST_CHECK struct bkt_error *dataflow_region(struct dataflow *dataflow, uint64_t time,
					     uint64_t address, struct memory_region *ret);

/* THREAD's last instruction before TIME. Its time is given as TIME - 1, whoever ran in between. */
MUST_CHECK struct bkt_error *dataflow_last_instant(struct dataflow *dataflow, uint32_t thread,
						   uint64_t time, struct instant *ret);

/* *RET is the instruction AT, from the history. It has no operands if it cannot be decoded. */
MUST_CHECK struct bkt_error *dataflow_decode(struct dataflow *dataflow, const struct instant *at,
					     struct decoded_insn *ret);

#endif

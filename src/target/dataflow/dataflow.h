/*
 * Questions about where the values of a full recording came from: see also writes.h, heap.h and
 * origin.h. Times are those of values.h, and a question at TIME is about the state just before the
 * instruction at TIME. None moves the user's position. All report to the trace's observer, and
 * fail with BKT_ERROR_INTERRUPTED if that says so.
 */
#ifndef BACKTRAIL_TARGET_DATAFLOW_DATAFLOW_H
#define BACKTRAIL_TARGET_DATAFLOW_DATAFLOW_H

#include "src/target/values/timeline.h"

/* It keeps what one question has learnt for the next. Destroy it before TIMELINE is reset. */
struct dataflow;

/* One execution of an instruction. */
struct instant {
	uint64_t time;
	uint32_t thread;
	uint64_t number; /* For `record goto`; 0 where there is no such instruction. */
	uint64_t pc;
	mapping_id mapping;
	function_id function;
};

enum write_kind {
	WRITE_NONE, /* There is none, unless a loss hides it. */
	WRITE_INSN,
	WRITE_SYSCALL,
	WRITE_SIGNAL,   /* The kernel built a signal frame there, just after an instruction. */
	WRITE_MAPPING,  /* A system call mapped, unmapped or discarded the page. */
	WRITE_MOVE,     /* mremap brought the page here. */
	WRITE_EXEC,     /* The process began a new program. */
	WRITE_OUTSIDE,  /* By a debugger, another process or the kernel. */
	WRITE_ASYNC_IO, /* An io_uring or AIO request has ended, which may have written there. */
};

/* Why a search could not go further: REASON is NULL, or times START up to END have no values. */
struct search_loss {
	uint64_t start;
	uint64_t end;
	const char *reason;
};

/* BKT_ERROR_UNSUPPORTED, in words for the user, unless TIMELINE has values. */
MUST_CHECK struct bkt_error *dataflow_create(struct timeline *timeline, struct dataflow **ret);
void dataflow_destroy(struct dataflow *dataflow);

/* Slows each replay from now on, but spares later questions about the heap their own. */
MUST_CHECK struct bkt_error *dataflow_track_heap(struct dataflow *dataflow);

static inline void dataflow_cleanup(struct dataflow **dataflow)
{
	dataflow_destroy(*dataflow);
}

/* The instruction at TIME, which is before the end. */
MUST_CHECK struct bkt_error *dataflow_instant_at(struct dataflow *dataflow, uint64_t time,
						 struct instant *ret);

/* Instruction NUMBER of THREAD, which may be its end position. */
MUST_CHECK struct bkt_error *dataflow_instant_of(struct dataflow *dataflow, uint32_t thread,
						 uint64_t number, struct instant *ret);

/* Both are BKT_ERROR_NOT_FOUND, with the reason, where the values are not known. */
MUST_CHECK struct bkt_error *dataflow_registers(struct dataflow *dataflow, uint64_t time,
						uint32_t thread, struct registers *ret);
MUST_CHECK struct bkt_error *dataflow_read(struct dataflow *dataflow, uint64_t time,
					   uint64_t address, void *buffer, size_t size);

/* Whether another process or the kernel can write any of the bytes unseen. False at a loss. */
MUST_CHECK struct bkt_error *dataflow_is_foreign(struct dataflow *dataflow, uint64_t time,
						 uint64_t address, uint64_t size, bool *ret);

#endif

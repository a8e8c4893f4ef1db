/* Puts what one trace unit reports on the track of the thread that was running. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_FLOW_H
#define BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_FLOW_H

#include "replay/base/hash_map.h"
#include "replay/decode/decoder.h"

/* What the flows of one buffer share. */
struct flow_set {
	struct decoder_host host;
	const struct observer *observer;
	bool told_of_mismatch;
	bool lacks_context_ids;
	struct origin origin; /* Of the capture that is being fed. */
	uint64_t start;       /* The time when that capture began. */
	uint64_t time;        /* How far into that capture its thread is known to have come. */
	struct flow *located; /* The flow for which DESTINATION holds, or NULL. */
	struct flow *latest;  /* The last one for which it did. */
	struct destination destination;
	uint64_t code_version;         /* Equal for equal code, and never 0. */
	uint64_t unversioned;          /* How many places had no version. */
	VECTOR(struct track *) guests; /* Threads that the trace names, but no capture did. */
};

enum flow_state {
	FLOW_STOPPED,
	FLOW_RUNNING,
	FLOW_IN_EXCEPTION, /* Whether its handler is traced is not known yet. */
};

struct flow {
	struct flow_set *set;
	int32_t cpu;
	int32_t context_id; /* Or UNKNOWN_ID. */
	uint64_t time;      /* Like the set's, for a thread that is not the capture's; or 0. */
	bool context_changed;
	bool is_privileged;
	bool was_in_kernel; /* At the last address that the trace gave. */
	bool began_late;    /* Trace was skipped on the way to the first sync point. */
	enum flow_state state;
	struct track *track;
	struct mark exception;
	struct mark kernel_entry; /* The last exception that was taken from user space. */
	bool in_transaction;
	VECTOR(struct insn_range) transaction;
};

void flow_set_deinit(struct flow_set *set);

/* Call it before any flow is given the trace of a capture. */
void flow_set_begin_capture(struct flow_set *set, const struct capture *capture);

/* Trace of any of the buffer's threads may be missing here. Its flows have been reset. */
MUST_CHECK struct bkt_error *flow_set_lose(struct flow_set *set, const char *cause);

void flow_init(struct flow *flow, struct flow_set *set, int32_t cpu);
void flow_deinit(struct flow *flow);

MUST_CHECK struct bkt_error *flow_locate(struct flow *flow);

/* Points the shared destination at FLOW's thread. The calls below do this when they need to. */
MUST_CHECK static inline struct bkt_error *flow_enter(struct flow *flow)
{
	return flow->set->located == flow ? NULL : flow_locate(flow);
}

/* The trace says that ADDRESS runs next. That may tell which version of the code it is. */
MUST_CHECK struct bkt_error *flow_expect(struct flow *flow, uint64_t address);

/* After flow_enter(). Returns how many bytes there were. */
size_t flow_read_code(const struct flow *flow, uint64_t address, void *buffer, size_t size);

MUST_CHECK struct bkt_error *flow_add_range(struct flow *flow, const struct insn_range *range);
MUST_CHECK struct bkt_error *flow_add_missing_code(struct flow *flow, uint64_t address);
MUST_CHECK struct bkt_error *flow_add_mismatch(struct flow *flow, uint64_t address);
MUST_CHECK struct bkt_error *flow_add_gap(struct flow *flow, enum gap_reason reason,
					  uint64_t address, const char *cause);

/* RETURN_ADDRESS is 0 if it is not known. */
MUST_CHECK struct bkt_error *flow_add_exception(struct flow *flow, uint32_t number,
						uint64_t return_address);

MUST_CHECK struct bkt_error *flow_set_context_id(struct flow *flow, uint32_t context_id);

/* Ranges are held back until it is known whether their transaction was aborted. */
void flow_begin_transaction(struct flow *flow);
MUST_CHECK struct bkt_error *flow_end_transaction(struct flow *flow, bool aborted);

/* Tracing was off. That is no gap if an exception came before, and the thread goes on from it. */
MUST_CHECK struct bkt_error *flow_stop(struct flow *flow);

/* The same, and what follows may be another thread's. */
MUST_CHECK struct bkt_error *flow_reset(struct flow *flow);

#endif

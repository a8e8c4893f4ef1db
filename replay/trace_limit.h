/*
 * Keeps a growing trace within its memory limit. The store drops old chunks by itself, as they
 * come. Threads and code go only when the recorder calls, since others may be holding on to them.
 */
#ifndef BACKTRAIL_TRACE_LIMIT_H
#define BACKTRAIL_TRACE_LIMIT_H

#include "replay/trace.h"

enum {
	MAX_ENDED_THREADS = 2000
};

/* BYTES is 0 for no limit. */
void trace_set_memory_limit(struct trace *trace, uint64_t bytes);

/* Nothing more will be added to THREAD. It is compressed, and may be dropped from now on. */
MUST_CHECK struct bkt_error *trace_retire_thread(struct trace *trace, struct trace_thread *thread);

/*
 * Drops the threads that ended first: those of which the limit has left nothing, and unless
 * KEEPS_ALL those beyond MAX_ENDED_THREADS. The latter move to the trace's stream if it has one.
 */
MUST_CHECK struct bkt_error *trace_drop_threads(struct trace *trace, bool keeps_all);

/* Drops the intervals of a full recording that lie before its window, with their histories. */
MUST_CHECK struct bkt_error *trace_move_window(struct trace *trace);

/* Makes the histories of a full recording begin at its first checkpoint. */
MUST_CHECK struct bkt_error *trace_cut_to_values(struct trace *trace);

/* Whether it is time for trace_reclaim_code(). Cheap enough to ask at every stop. */
bool trace_has_much_code(struct trace *trace, bool can_free);

/*
 * If CAN_FREE, frees the runs and the unmapped files that no history refers to; then nothing else
 * may hold a run id. Fails if the code still takes more than its share of the limit.
 */
MUST_CHECK struct bkt_error *trace_reclaim_code(struct trace *trace, bool can_free);

#endif

/*
 * Checkpoints that have been taken and not yet stored. All but the newest are to be kept. Unless
 * that one is too, the next takes its place and its pages.
 */
#ifndef BACKTRAIL_RECORDER_MEMORY_CHECKPOINT_QUEUE_H
#define BACKTRAIL_RECORDER_MEMORY_CHECKPOINT_QUEUE_H

#include "src/process/pages/range_set.h"

/* All zeros is an empty one. */
struct waiting_checkpoint {
	struct checkpoint checkpoint; /* Its `cleared` is not used. */
	page_range_vector cleared;
	size_t stored_pages; /* The rest are only held. */
	byte_vector spans;   /* What the checkpoint's spans point into. */
	bool is_kept;
};

/* Set VALUES, and zero the rest. */
struct checkpoint_queue {
	struct values *values;
	VECTOR(struct waiting_checkpoint) waiting;
};

void waiting_checkpoint_deinit(struct waiting_checkpoint *waiting);

/* Gives it copies of these. */
MUST_CHECK struct bkt_error *waiting_checkpoint_set_state(struct waiting_checkpoint *waiting,
							  const checkpoint_thread_vector *threads,
							  struct byte_span auxv);

void checkpoint_queue_deinit(struct checkpoint_queue *queue);

/* Takes what *WAITING holds. */
MUST_CHECK struct bkt_error *checkpoint_queue_add(struct checkpoint_queue *queue,
						  struct waiting_checkpoint *waiting);

/* The newest checkpoint, unless it is to be kept; or NULL. */
struct waiting_checkpoint *checkpoint_queue_undecided(struct checkpoint_queue *queue);

/* Stores those that are to be kept, up to DEADLINE on the monotonic clock. */
MUST_CHECK struct bkt_error *checkpoint_queue_store(struct checkpoint_queue *queue,
						    int64_t deadline);

#endif

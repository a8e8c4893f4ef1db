/* Holds the elements of speculative ETMv4 and ETE trace until they are committed or cancelled. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_ETM4_QUEUE_H
#define BACKTRAIL_DECODE_CORESIGHT_ETM4_QUEUE_H

#include "replay/decode/coresight/etm4_follow.h"

enum {
	MAX_SPECULATION_DEPTH = 1024,
};

struct element_queue {
	struct follower *follower;
	uint32_t max_depth; /* Elements beyond this depth are committed implicitly. It may be 0. */
	uint32_t depth;     /* How many counted elements are held. */
	bool is_broken;     /* The trace asked for the impossible. */
	VECTOR(struct element) elements;
};

void queue_deinit(struct element_queue *queue);
void queue_discard(struct element_queue *queue);

MUST_CHECK struct bkt_error *queue_add(struct element_queue *queue, const struct element *element);
MUST_CHECK struct bkt_error *queue_add_atoms(struct element_queue *queue, uint32_t taken,
					     unsigned count);

/* Gives the oldest COUNT to the follower. */
MUST_CHECK struct bkt_error *queue_commit(struct element_queue *queue, uint32_t count);

/* Drops the newest COUNT. */
void queue_cancel(struct element_queue *queue, uint32_t count);

/* Turns the newest atom round. */
void queue_mispredict(struct element_queue *queue);

#endif

/* A chunk expanded for reading: its instruction numbers, segments and call stacks. */
#ifndef BACKTRAIL_HISTORY_STORE_VIEW_H
#define BACKTRAIL_HISTORY_STORE_VIEW_H

#include "replay/history/store/chunk.h"

/*
 * Names an activation, and with it the stack that it is the top of. Below the chunk's entry depth
 * it is a depth in the stack on entry; from there on it counts the activations that the chunk
 * pushed.
 */
typedef uint32_t activation_ref;

struct pushed_activation {
	struct activation activation;
	activation_ref below;
};

struct view_segment {
	uint32_t index;  /* Of its first id. */
	uint32_t offset; /* Of its first instruction, from the chunk's. */
	int32_t level;   /* Less the chunk's level on entry. */
	activation_ref top;
	uint8_t entry;
};

struct view {
	struct chunk_header header; /* Of what is expanded so far. */
	struct chunk_content content;
	bool damaged;       /* Then only the header is valid. */
	u32_vector offsets; /* Of each id's first instruction, and one past the last. */
	/* Item N is segment segments_before + N, so item 0 began in an earlier chunk. */
	VECTOR(struct view_segment) segments;
	VECTOR(struct pushed_activation) pushed;

	/* Where expansion has got to. */
	activation_ref top;
	int32_t level;
	uint32_t correction_word;
	uint32_t corrected_index;

	/* The last answers, which make reading in order cheap. */
	uint32_t index_hint;
	uint32_t segment_hint;
};

void view_deinit(struct view *view);

/* Empties VIEW, for another chunk. */
void view_reset(struct view *view);

/* Expands the ids that are new since the last call. Damage gives BKT_ERROR_BAD_DATA. */
MUST_CHECK struct bkt_error *view_extend(struct view *view, const struct run_table *runs,
					 const struct chunk_header *header,
					 struct chunk_content content);

/* The index of the id, or the item of SEGMENTS, that holds instruction NUMBER. */
uint32_t view_find_id(struct view *view, uint64_t number);
uint32_t view_find_segment(struct view *view, uint64_t number);

/* The number after the last one that item ITEM of SEGMENTS has in this chunk. */
uint64_t view_segment_end(const struct view *view, uint32_t item);

/* NULL if the activation lies too deep in the stack on entry for this chunk to have it. */
const struct activation *view_activation(const struct view *view, activation_ref ref);
activation_ref view_activation_below(const struct view *view, activation_ref ref);

#endif

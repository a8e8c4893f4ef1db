/* Adding up one finished chunk, in time that depends on its repeats more than on its ids. */
#ifndef BACKTRAIL_HISTORY_TOTALS_CHUNK_TALLY_H
#define BACKTRAIL_HISTORY_TOTALS_CHUNK_TALLY_H

#include "replay/history/store/chunk.h"

/* Stands for the function of the segment that began before the chunk. */
#define EARLIER_FUNCTION UINT32_MAX

/* The step to one id, which stands for all the steps that repeat it. */
struct counted_step {
	function_id function; /* Of its segment. */
	uint16_t index;
	uint16_t times;
	uint8_t insns;
	bool begins_segment;
	bool is_call;
};

/* Steps START up to END are the same as those DISTANCE before them. */
struct repeated_steps {
	uint32_t start;
	uint32_t end;
	uint32_t distance;
};

/* The last correction before one id. */
struct corrected_step {
	uint32_t index;
	uint8_t entry;
};

/* What the default rules make of a step. TO is 0 if there is none. */
struct known_step {
	run_id from;
	run_id to;
	function_id function;
	uint8_t insns;
	bool begins_segment;
	bool is_call;
};

/* Working memory for one thread and one run table, and the result. All zeros is ready for use. */
struct chunk_tally {
	VECTOR(struct counted_step) steps;
	function_id last_function;

	struct chunk_codec codec;
	struct chunk_buffer buffer;
	VECTOR(struct corrected_step) corrections;
	VECTOR(struct repeated_steps) repeats;
	VECTOR(struct known_step) known_steps;
	u32_vector functions; /* Of each id's segment. */
	VECTOR(uint16_t) times;
};

void chunk_tally_deinit(struct chunk_tally *tally);

/* For a chunk without gaps. It only reads RUNS. Damage gives BKT_ERROR_BAD_DATA. */
MUST_CHECK struct bkt_error *chunk_tally(struct chunk_tally *tally, const struct run_table *runs,
					 const struct chunk_header *header,
					 struct packed_chunk packed);

#endif

/* Sums what a chunk does to the path hash straight from its repeats, with no look at most ids. */
#ifndef BACKTRAIL_REPLAYER_PATH_PATH_SUMS_H
#define BACKTRAIL_REPLAYER_PATH_PATH_SUMS_H

#include "replay/history/query/ids.h"
#include "replay/history/store/chunk.h"
#include "src/replayer/cache/path_hash.h"

enum {
	SUMS_AT_ONCE = 16,
};

/* More than any run has, so that an inner loop needs one test. */
#define NOT_SUMMED UINT64_MAX

struct summed_run {
	struct path_step step;
	uint64_t count;
};

/* Working memory: the step of all the ids before each position. */
struct path_sums {
	uint32_t multipliers[CHUNK_IDS + SUMS_AT_ONCE];
	uint32_t addends[CHUNK_IDS + SUMS_AT_ONCE];
};

/* RUNS is by id. False if the repeats are damaged, or if one of their runs is NOT_SUMMED. */
bool path_sums_of_chunk(struct path_sums *sums, const struct repeated_ids *ids,
			const struct summed_run *runs, struct path_step *ret);

#endif

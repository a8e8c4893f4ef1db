/* The path that the histories say each thread took, as the hash that a replay must arrive at. */
#ifndef BACKTRAIL_REPLAYER_PATH_HISTORY_PATH_H
#define BACKTRAIL_REPLAYER_PATH_HISTORY_PATH_H

#include "replay/base/hash_map.h"
#include "replay/trace.h"

struct history_path;

MUST_CHECK struct bkt_error *history_path_create(struct trace *trace, struct history_path **ret);
void history_path_destroy(struct history_path *path);

/* Before reading, whenever the trace may have grown. */
void history_path_reset(struct history_path *path);

/* The addresses at which the runs that have been read begin. */
const struct hash_map *history_path_starts(const struct history_path *path);

/* Instructions NUMBER up to END of THREAD, and the hash of those that came before them. */
struct path_stretch {
	uint32_t thread;
	uint32_t hash;
	uint64_t number;
	uint64_t end;
};

/*
 * Takes at least one instruction, and at most a chunk, from STRETCH into its hash. That is fast if
 * the last ones that were asked for end there. BKT_ERROR_BAD_DATA if the history lacks any.
 */
MUST_CHECK struct bkt_error *history_path_hash(struct history_path *path,
					       struct path_stretch *stretch);

MUST_CHECK struct bkt_error *history_path_address(struct history_path *path, uint32_t thread,
						  uint64_t number, uint64_t *ret);

#endif

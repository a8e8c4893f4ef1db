/* Operations for the replay process, and all that it may need while it does them. */
#ifndef BACKTRAIL_REPLAYER_MACHINE_BATCH_H
#define BACKTRAIL_REPLAYER_MACHINE_BATCH_H

#include "src/replayer/machine/path_checks.h"
#include "src/replayer/machine/watcher.h"

/* Our own record of an operation, since the process could change the one that it has. */
struct queued {
	uint32_t offset;
	uint32_t thread;
	uint64_t number; /* Of the thread's next instruction, before it; or 0. */
	uint64_t time;
	uint64_t countdown; /* At the start of a run; else 0. */
};

struct batch {
	struct replay_memory *memory;
	struct code_cache *cache;
	VECTOR(struct queued) queue;
	struct path_checks checks;
	uint64_t insns;
	uint64_t results_end;    /* The index after the last result that the process has. */
	size_t results_supplied; /* Since the last restore. */
	struct watcher *watcher;
	const struct probe_set *probes;

	const struct observer *observer;
	uint64_t task_start;
	uint64_t task_end;

	/* A thread that runs freely stops with a signal where a replay would have strayed. */
	bool is_free;
	const u64_vector *breakpoints;
	int signal;

	uint64_t stops;
};

/*
 * Runs the process through the operations, and answers whatever it stops for on the way.
 * BKT_ERROR_BAD_DATA says how it has strayed.
 */
MUST_CHECK struct bkt_error *batch_run(struct batch *batch);

#endif

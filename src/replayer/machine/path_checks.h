/*
 * The hashes that the runs of a batch must have. They are worked out from the history while the
 * process runs. One that comes too late only makes the process stop, as a wrong path does.
 */
#ifndef BACKTRAIL_REPLAYER_MACHINE_PATH_CHECKS_H
#define BACKTRAIL_REPLAYER_MACHINE_PATH_CHECKS_H

#include "src/replayer/path/history_path.h"
#include "src/replayer/sandbox/sandbox.h"

struct path_check {
	uint32_t operation; /* Its offset. */
	struct path_stretch stretch;
};

struct path_checks {
	struct history_path *path;
	VECTOR(struct path_check) list;
	size_t done;
};

static inline bool path_checks_are_done(const struct path_checks *checks)
{
	return checks->done == checks->list.count;
}

/* Hashes INSNS instructions or a few more, if so many are left, and fills in the operations. */
MUST_CHECK struct bkt_error *path_checks_advance(struct path_checks *checks,
						 struct sandbox *sandbox, uint64_t insns);

/* Whether the run of the OPERATION at that offset must have HASH. */
MUST_CHECK struct bkt_error *path_checks_accept(struct path_checks *checks, struct sandbox *sandbox,
						uint64_t operation, uint32_t hash, bool *ret);

#endif

/* States that replays have passed through, kept in memory so that a step back is a short replay. */
#ifndef BACKTRAIL_REPLAYER_SNAPSHOTS_H
#define BACKTRAIL_REPLAYER_SNAPSHOTS_H

#include "src/replayer/playback.h"

struct snapshot {
	size_t interval;
	struct playback_position position;
	struct machine_state state;
};

struct snapshots {
	struct page_store store;
	VECTOR(struct snapshot) list;
	size_t pages_after_sweep;
};

void snapshots_deinit(struct snapshots *snapshots);

/* Of where PLAYBACK is. If there are too many, those that are of least use at AIM go. */
MUST_CHECK struct bkt_error *snapshots_take(struct snapshots *snapshots, size_t interval,
					    struct playback *playback, uint64_t aim);

/* The last one in INTERVAL that is not after TIME, or NULL. It lasts until the next change. */
const struct snapshot *snapshots_find(const struct snapshots *snapshots, size_t interval,
				      uint64_t time);

void snapshots_drop_interval(struct snapshots *snapshots, size_t interval);

#endif

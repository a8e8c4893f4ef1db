/* When a thread was at some of its instructions. They order one history against another. */
#ifndef BACKTRAIL_HISTORY_TIMESTAMPS_H
#define BACKTRAIL_HISTORY_TIMESTAMPS_H

#include "replay/base/vector.h"

/* At this time, in nanoseconds, instruction NUMBER was the next to run, or was running. */
struct timestamp {
	uint64_t number;
	int64_t time;
};

/* All zeros is empty. */
struct timestamps {
	VECTOR(struct timestamp) list; /* Neither member ever falls. */
	int64_t resolution;            /* It grows, so that the list stays bounded. */
};

/* Either may be NULL, where nothing is known on that side. */
struct timestamp_range {
	const struct timestamp *before;
	const struct timestamp *after;
};

/* One that goes backwards is ignored. Those before instruction FIRST are no longer needed. */
MUST_CHECK struct bkt_error *timestamps_add(struct timestamps *timestamps, struct timestamp stamp,
					    uint64_t first);
void timestamps_deinit(struct timestamps *timestamps);

/* Drops those before instruction FIRST, and then the closest, until MOST or just two are left. */
void timestamps_thin(struct timestamps *timestamps, uint64_t most, uint64_t first);

/* The last before instruction NUMBER was done, and the first after. */
struct timestamp_range timestamps_around_number(const struct timestamps *timestamps,
						uint64_t number);

/* The last up to time FROM, and the first from time TO on. */
struct timestamp_range timestamps_around_times(const struct timestamps *timestamps, int64_t from,
					       int64_t to);

/* Both take the thread to run evenly between two timestamps, and give 0 if there is none. */
int64_t timestamps_estimate_time(const struct timestamps *timestamps, uint64_t number);
uint64_t timestamps_estimate_number(const struct timestamps *timestamps, int64_t time);

#endif

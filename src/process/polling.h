/*
 * Polling answers sooner than a wake-up does, but only while the other side has a processor of its
 * own. So it goes on only while it earns credit, and is otherwise probed less and less often.
 */
#ifndef BACKTRAIL_PROCESS_POLLING_H
#define BACKTRAIL_PROCESS_POLLING_H

#include "replay/base/util.h"

/* The intervals are in rounds. */
struct backoff {
	unsigned shortest;
	unsigned longest;
	unsigned interval;
	unsigned rounds; /* Since the last probe. */
};

#define BACKOFF(shortest, longest)                                                                 \
	{                                                                                          \
		shortest, longest, shortest, 0                                                     \
	}

/* Counts a round. After each probe, the next one waits twice as long. */
static inline bool backoff_is_over(struct backoff *backoff)
{
	if (++backoff->rounds < backoff->interval)
		return false;
	backoff->rounds = 0;
	backoff->interval = MIN(2 * backoff->interval, backoff->longest);
	return true;
}

static inline void backoff_reset(struct backoff *backoff)
{
	backoff->interval = backoff->shortest;
}

static inline int credit_after_poll(int credit, bool in_time, int most)
{
	return in_time ? MIN(credit + 1, most) : MAX(credit - 1, 0);
}

#endif

/* Reading a long range of the call history quickly. */
#ifndef BACKTRAIL_HISTORY_QUERY_WALK_H
#define BACKTRAIL_HISTORY_QUERY_WALK_H

#include "replay/history/query/cursor.h"

/* An error ends the walk. Both functions may read the history. */
struct segment_visitor {
	/*
	 * SEGMENT is cut to the range asked for; if that cuts off its start, its entry is
	 * SEGMENT_SWITCH. A damaged part of a file is one gap.
	 */
	struct bkt_error *(*segment)(void *context, const struct segment *segment);
	/* May be NULL. NUMBER follows the event; a segment that begins before it comes first. */
	struct bkt_error *(*event)(void *context, uint64_t number, const struct mark *mark);
	void *context;
	/*
	 * May be NULL. It is asked before each finished chunk that lies wholly in the range, and
	 * may have that left unread. Segments then end with their chunk, and go on as
	 * SEGMENT_SWITCH.
	 */
	struct bkt_error *(*pass_chunk)(void *context, size_t index, bool *ret);
};

/* Visits the segments and events of recorded numbers FIRST to LAST. */
MUST_CHECK struct bkt_error *history_walk(struct history *history, uint64_t first, uint64_t last,
					  const struct segment_visitor *visitor,
					  const struct observer *observer);

#endif

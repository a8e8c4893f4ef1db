/* The call history as properly nested invocations, for flame graphs and timelines. */
#ifndef BACKTRAIL_HISTORY_QUERY_INVOCATIONS_H
#define BACKTRAIL_HISTORY_QUERY_INVOCATIONS_H

#include "replay/history/query/cursor.h"

/* An error ends the walk. */
struct invocation_visitor {
	/* NUMBER is the invocation's first instruction within the range asked for. */
	struct bkt_error *(*enter)(void *context, uint64_t number, function_id function);
	/* Of the innermost invocation. NUMBER follows its last instruction. */
	struct bkt_error *(*leave)(void *context, uint64_t number);
	/* May be NULL. The innermost invocation runs COUNT instructions of its own. */
	struct bkt_error *(*run)(void *context, uint64_t count);
	/* May be NULL. A gap or an event. */
	struct bkt_error *(*mark)(void *context, uint64_t number, const struct mark *mark);
	void *context;
};

/*
 * Visits recorded numbers FIRST to LAST. The callers at FIRST are entered there, and every
 * invocation is left at the end. The same happens at a gap and at a switch of coroutines, so that
 * the nesting always equals the backtrace.
 */
MUST_CHECK struct bkt_error *history_walk_invocations(struct history *history, uint64_t first,
						      uint64_t last,
						      const struct invocation_visitor *visitor,
						      const struct observer *observer);

#endif

/* The call history as properly nested invocations, for listings, flame graphs and timelines. */
#ifndef BACKTRAIL_HISTORY_OVERVIEW_INVOCATIONS_H
#define BACKTRAIL_HISTORY_OVERVIEW_INVOCATIONS_H

#include "replay/history/overview/scopes.h"
#include "replay/history/query/cursor.h"

struct invocation {
	scope_id scope;
	int64_t level;              /* Of the real function. */
	bool is_tail_call;          /* Set only in a view with inlined calls. */
	bool is_resumed;            /* It was in progress already, and is known from a backtrace. */
	const struct mark *handles; /* The signal or exception, or NULL. */
};

/* An error ends the walk. The functions may read the history. */
struct invocation_visitor {
	/* NUMBER is the invocation's first instruction within the range asked for. */
	struct bkt_error *(*enter)(void *context, uint64_t number,
				   const struct invocation *invocation);
	/* Of the innermost invocation. NUMBER follows its last instruction. */
	struct bkt_error *(*leave)(void *context, uint64_t number);
	/*
	 * May be NULL. COUNT instructions run in the innermost invocation, if there is one, or in
	 * hidden code that it calls. IS_OWN says that the last of them is not hidden.
	 */
	struct bkt_error *(*run)(void *context, uint64_t count, bool is_own);
	/* May be NULL. A gap or an event. */
	struct bkt_error *(*mark)(void *context, uint64_t number, const struct mark *mark);
	void *context;

	uint32_t max_depth;     /* Deeper invocations are hidden. 0 is no limit. */
	bool wants_only_gaps;   /* Of the marks. */
	bool wants_all_callers; /* Otherwise those of a very deep stack are entered on a return. */
};

/*
 * Visits what SCOPES shows of recorded numbers FIRST to LAST. The callers at FIRST are entered
 * there, and every invocation is left at the end. The same happens at a gap and at a switch of
 * coroutines, so that the nesting always equals the backtrace.
 */
MUST_CHECK struct bkt_error *history_walk_invocations(struct history *history,
						      struct scopes *scopes, uint64_t first,
						      uint64_t last,
						      const struct invocation_visitor *visitor,
						      const struct observer *observer);

/* What follows the name: " [inlined]", " [tail call]" or nothing. */
const char *invocation_remark(const struct scopes *scopes, scope_id scope, bool is_tail_call);

#endif

/* Finding the next breakpoint, watchpoint or signal in a full recording, over all its threads. */
#ifndef BACKTRAIL_TARGET_VALUES_SEARCH_H
#define BACKTRAIL_TARGET_VALUES_SEARCH_H

#include "replay/history/query/cursor.h"
#include "src/process/watchpoint.h"
#include "src/target/values/timeline.h"

struct search {
	enum direction direction;
	uint64_t from; /* Times. */
	uint64_t to;

	const struct code_range *ranges;
	size_t range_count;
	const struct watchpoint *watches;
	size_t watch_count;
	const bool *passed_signals; /* By number. The others stop a search that goes forwards. */

	uint32_t thread; /* The likeliest to stop. */
	bool is_alone;   /* The other threads stop at nothing. */
	bool is_step;    /* THREAD stops at no breakpoint. */
	/* An instruction whose breakpoint has been reported. */
	uint32_t reported_thread;
	uint64_t reported_number;
};

enum search_end {
	SEARCH_ARRIVED, /* At TO. */
	SEARCH_BREAKPOINT,
	SEARCH_WATCHPOINT, /* Just beyond the access to ADDRESS, as in GDB's `record full`. */
	SEARCH_SIGNAL,
	SEARCH_LOSS, /* Just beyond a stretch in which a watchpoint may have been missed. */
};

struct search_result {
	enum search_end end;
	uint64_t time;
	uint32_t thread;
	uint64_t address;
	int signal;
};

/* It does not move the timeline. After an error, the result's time is how far it had got. */
MUST_CHECK struct bkt_error *timeline_search(struct timeline *timeline, const struct search *search,
					     struct search_result *ret);

#endif

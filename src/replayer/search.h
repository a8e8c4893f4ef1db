/* Finds the accesses that watchpoints stop at. */
#ifndef BACKTRAIL_REPLAYER_SEARCH_H
#define BACKTRAIL_REPLAYER_SEARCH_H

#include "replay/history/query/cursor.h"
#include "src/replayer/engine.h"

struct search {
	enum direction direction;
	struct watcher wanted; /* Its watchpoints and times. */

	bool found;
	struct access access;
	const char *loss; /* Why it could not go through INTERVAL. */
	struct interval interval;
};

MUST_CHECK struct bkt_error *search_accesses(struct engine *engine, struct search *search);

#endif

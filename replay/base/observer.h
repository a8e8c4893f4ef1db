/* How code that may not print tells its caller about slow work and things worth knowing. */
#ifndef BACKTRAIL_BASE_OBSERVER_H
#define BACKTRAIL_BASE_OBSERVER_H

#include <stdbool.h>
#include <stdint.h>

#include "replay/base/error.h"

/* The observer, and either function in it, may be NULL. Both are called on the caller's thread. */
struct observer {
	/* One line, without a newline. It may hold names from the trace, unescaped. */
	void (*notice)(void *context, const char *message);
	/* Returns false to stop the work. TOTAL is 0 when unknown. */
	bool (*progress)(void *context, const char *activity, uint64_t done, uint64_t total);
	void *context;
};

PRINTF_LIKE(2) void observer_notice(const struct observer *observer, const char *format, ...);

/* BKT_ERROR_INTERRUPTED if the work should stop. */
MUST_CHECK struct bkt_error *observer_progress(const struct observer *observer,
					       const char *activity, uint64_t done, uint64_t total);

#endif

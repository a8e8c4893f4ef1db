/* Where the threads of a trace were while one of them ran an instruction, going by timestamps. */
#ifndef BACKTRAIL_CONCURRENCY_H
#define BACKTRAIL_CONCURRENCY_H

#include "replay/trace.h"

/* When an instruction began. A bound that is not known is INT64_MIN or INT64_MAX. */
struct time_bounds {
	int64_t earliest;
	int64_t latest;
	int64_t likely;
};

enum concurrency {
	CONCURRENCY_UNKNOWN, /* The thread has no timestamps or no history so early. */
	CONCURRENCY_NOT_STARTED,
	CONCURRENCY_ENDED,
	CONCURRENCY_BETWEEN,
};

struct concurrent_position {
	enum concurrency kind;
	uint64_t first; /* It was at one of these instructions. */
	uint64_t last;
	uint64_t likely;
};

/* False if THREAD has no timestamps. */
bool thread_time_bounds(const struct trace_thread *thread, uint64_t number,
			struct time_bounds *ret);

struct concurrent_position thread_position_at(const struct trace_thread *thread,
					      struct time_bounds time);

/* The earliest timestamp of any thread, or INT64_MAX. */
int64_t trace_first_time(const struct trace *trace);

#endif

/* What lies behind the public struct bkt_trace. */
#ifndef BACKTRAIL_API_HANDLE_H
#define BACKTRAIL_API_HANDLE_H

#include "replay/api/backtrail.h"
#include "replay/decode/track.h"

struct bkt_trace {
	struct trace *trace;
	struct observer observer;
	VECTOR(char *) warnings;
	struct bkt_thread thread; /* The last one asked for. */

	struct track_set *tracks; /* NULL in a trace that was opened. */
	uint64_t space_version;
	VECTOR(struct bkt_ring *) rings;

	struct value_client *values; /* NULL until a value is wanted. */
};

/* Fails for a trace that was opened, whose code and threads are settled. */
MUST_CHECK struct bkt_error *handle_check_created(const struct bkt_trace *handle);

#endif

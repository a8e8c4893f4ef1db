/*
 * Who had called each function that was on a stack when that was suspended, in any thread.
 *
 * A history does not say which goroutine or coroutine a switch resumes. But each frame of the
 * resumed stack was there when it was suspended; so if a function had the same caller at every
 * suspension, that is its caller now.
 */
#ifndef BACKTRAIL_HISTORY_CALLS_SUSPENDED_H
#define BACKTRAIL_HISTORY_CALLS_SUSPENDED_H

#include "replay/base/hash_map.h"
#include "replay/history/run.h"

/* These values are saved in .trail files. */
enum caller_kind {
	CALLER_UNKNOWN, /* There have been several. */
	CALLER_NONE,    /* A coroutine began with this function. */
	CALLER_KNOWN,
};

struct suspended_call {
	function_id callee;
	enum caller_kind kind;
	function_id caller;
	mapping_id mapping;
	uint64_t return_address;
};

/* All zeros is empty. */
struct suspended_calls {
	VECTOR(struct suspended_call) list;
	struct hash_map indices; /* From 1, by callee. */
	bool is_incomplete;      /* Some suspensions may not have been seen. */
};

void suspended_calls_deinit(struct suspended_calls *calls);
MUST_CHECK struct bkt_error *suspended_calls_add(struct suspended_calls *calls,
						 struct suspended_call call);

/* CALLEE has returned from a resumed stack, which may be older than the recording. */
void suspended_calls_check(struct suspended_calls *calls, function_id callee,
			   uint64_t return_address);

struct suspended_call suspended_calls_find(const struct suspended_calls *calls, function_id callee);

#endif

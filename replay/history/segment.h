/* A segment: consecutive instructions of one invocation, and so a row of the call history. */
#ifndef BACKTRAIL_HISTORY_SEGMENT_H
#define BACKTRAIL_HISTORY_SEGMENT_H

#include "replay/history/run.h"

/* How a segment was entered. */
enum segment_entry {
	SEGMENT_SWITCH, /* The first one, or another function at the same level. */
	SEGMENT_CALL,
	SEGMENT_TAIL_CALL,
	SEGMENT_RETURN,
	SEGMENT_STRAY_RETURN, /* A return to somewhere that no call on the stack explains. */
	SEGMENT_UNWIND,       /* longjmp, or a caught exception. */
	SEGMENT_CONTEXT,      /* swapcontext and its kin. */
	SEGMENT_HANDLER,      /* Of a signal or an exception. */
	SEGMENT_GAP,
};

struct segment {
	uint64_t number;
	uint64_t first; /* Instruction numbers, inclusive. LAST may be the end position. */
	uint64_t last;
	int64_t level; /* Indent by this less the history's lowest level. */
	function_id function;
	enum segment_entry entry;
	struct mark mark; /* For SEGMENT_HANDLER and SEGMENT_GAP. */
};

/* Whether SEGMENT begins an invocation. */
static inline bool segment_is_call(const struct segment *segment)
{
	return segment->entry == SEGMENT_CALL || segment->entry == SEGMENT_TAIL_CALL ||
	       segment->entry == SEGMENT_HANDLER;
}

#endif

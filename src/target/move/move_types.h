/* What a front end asks of a move, and how that ended. */
#ifndef BACKTRAIL_TARGET_MOVE_MOVE_TYPES_H
#define BACKTRAIL_TARGET_MOVE_MOVE_TYPES_H

#include "replay/image/readable/skip.h"
#include "src/target/target.h"

enum move_kind {
	MOVE_CONTINUE,
	MOVE_STEPI,
	MOVE_NEXTI,
	MOVE_STEP,
	MOVE_NEXT,
	MOVE_FINISH,
	MOVE_PAST_LOOP, /* Like MOVE_NEXT, but a jump back does not end it. */
	MOVE_UNTIL,     /* To the goal in the frame, or out of the frame. */
	MOVE_ADVANCE,   /* The same, but the goal may be in a frame that this one calls. */
};

struct move {
	enum move_kind kind;
	enum direction direction;
	uint64_t count; /* Of steps, or of frames to finish; 0 is the same as 1. */
	size_t frame;   /* The one to finish. */
	const site_vector *goal;
	bool is_starting; /* The program has just been launched: a breakpoint at its PC counts. */
	bool replaces_signal; /* The thread gets SIGNAL, or none, instead of its own. */
	int signal;
	const struct skip_list *skips; /* What steps by line pass over. It may be NULL. */
};

enum move_end {
	MOVE_DONE,
	MOVE_AT_BREAKPOINT,
	MOVE_SIGNALLED, /* With signal VALUE. */
	MOVE_INTERRUPTED,
	MOVE_NO_HISTORY,
	MOVE_VALUES_LOST, /* The user has been told where. */
	MOVE_AT_LIMIT,    /* Of the history's length. */
	MOVE_EXITED,      /* With status VALUE. */
	MOVE_KILLED,      /* By signal VALUE. */
};

struct move_result {
	enum move_end end;
	int value;
	struct breakpoint_hit hit;
	bool in_same_frame; /* A step has ended in the frame and function where it began. */
};

#endif

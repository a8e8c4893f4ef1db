/* Moving the selected thread: by running the process, or through the history either way. */
#ifndef BACKTRAIL_TARGET_MOVE_MOVE_H
#define BACKTRAIL_TARGET_MOVE_MOVE_H

#include "src/target/target.h"

enum move_kind {
	MOVE_CONTINUE,
	MOVE_STEPI,
	MOVE_NEXTI,
	MOVE_STEP,
	MOVE_NEXT,
	MOVE_FINISH,
};

struct move {
	enum move_kind kind;
	enum direction direction;
	uint64_t count;   /* Of steps, or of frames to finish; 0 is the same as 1. */
	size_t frame;     /* The one to finish. */
	bool is_starting; /* The program has just been launched: a breakpoint at its PC counts. */
	bool replaces_signal; /* The thread gets SIGNAL, or none, instead of its own. */
	int signal;
};

enum move_end {
	MOVE_DONE,
	MOVE_AT_BREAKPOINT,
	MOVE_SIGNALLED, /* With signal VALUE. */
	MOVE_INTERRUPTED,
	MOVE_NO_HISTORY,
	MOVE_AT_LIMIT, /* Of the history's length. */
	MOVE_EXITED,   /* With status VALUE. */
	MOVE_KILLED,   /* By signal VALUE. */
};

struct move_result {
	enum move_end end;
	int value;
	struct breakpoint_hit hit;
	bool in_same_frame; /* A step has ended in the frame and function where it began. */
};

/* Whether such a move would let the process run. */
bool target_move_is_live(const struct target *target, enum direction direction);

/* Afterwards all threads are stopped, and the one that ended the move is selected. */
MUST_CHECK struct bkt_error *target_move(struct target *target, struct move move,
					 struct move_result *ret);

/* Appends the threads, other than the selected one, that would reach BREAKPOINT in a replay. */
MUST_CHECK struct bkt_error *target_other_threads_reaching(struct target *target,
							   const struct breakpoint *breakpoint,
							   enum direction direction,
							   u32_vector *threads);

#endif

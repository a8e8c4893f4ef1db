/*
 * One move in progress. Stepping by line is written once, over operations that know about frames.
 * A process finds its frames on the stack and a history by call level, so there are two sets.
 */
#ifndef BACKTRAIL_TARGET_MOVE_MOTION_H
#define BACKTRAIL_TARGET_MOVE_MOTION_H

#include "src/target/execution/execution.h"
#include "src/target/move/move_types.h"
#include "src/target/state/stack.h"

enum frame_change {
	FRAME_KEPT,
	FRAME_ENTERED, /* A subroutine: through its call, or backwards through its return. */
	FRAME_CHANGED,
};

/* The frame that a subroutine returns to, or going backwards, was called from. */
struct caller_frame {
	int64_t level;    /* In a history. */
	uint64_t address; /* In a process. */
	uint64_t sp;
};

struct motion {
	const struct motion_ops *ops;
	struct target *target;
	struct move move;
	struct move_result *result;
	uint32_t thread; /* The one that is moved. */
	bool is_at_goal; /* That ends an operation, but perhaps not the move. */

	/* Each operation updates these. */
	struct code_location here;
	enum frame_change change;
	struct caller_frame caller; /* After FRAME_ENTERED. */

	enum breakpoint_at_pc at_pc; /* For a process: when the selected thread is next resumed. */

	struct cursor cursor; /* For a history. */
	int64_t level;
	uint64_t steps;
};

/* An operation that cannot be completed says why in the result. */
struct motion_ops {
	struct bkt_error *(*begin)(struct motion *motion);
	struct bkt_error *(*end)(struct motion *motion); /* It may be NULL. */
	struct bkt_error *(*step)(struct motion *motion);
	struct bkt_error *(*step_out)(struct motion *motion, struct caller_frame caller);
	/* To the next code that is not skipped. The frame is kept if that is CALLER. */
	struct bkt_error *(*pass_skipped)(struct motion *motion, struct caller_frame caller);
	struct bkt_error *(*proceed)(struct motion *motion);
	/* For frame INDEX of STACK, which has a caller. */
	struct bkt_error *(*find_caller)(struct motion *motion, const struct stack *stack,
					 size_t index, struct caller_frame *ret);
};

extern const struct motion_ops live_motion;
extern const struct motion_ops replay_motion;

static inline bool motion_has_ended(const struct motion *motion)
{
	return motion->result->end != MOVE_DONE || motion->is_at_goal;
}

/* Ends the motion if a breakpoint at LOCATION asks for that, and says whether it did. */
bool motion_arrive(struct motion *motion, uint32_t thread, struct code_location location);

/* Builds STACK up to the caller of the real frame that frame INDEX is part of, if there is one. */
MUST_CHECK struct bkt_error *motion_build_stack(struct motion *motion, size_t index,
						struct stack *stack);

/* MOVE_UNTIL and MOVE_ADVANCE. */
MUST_CHECK struct bkt_error *motion_run_to_goal(struct motion *motion);

/* Inserts the user's watchpoints, notes their values, and tells the target of passed signals. */
MUST_CHECK struct bkt_error *motion_prepare(struct motion *motion);

/* Ends the motion in the thread of EVENT. */
void motion_end_with(struct motion *motion, enum move_end end, const struct target_event *event);

/* Each ends the motion if the user's settings ask for that. */
void motion_take_signal(struct motion *motion, const struct target_event *event);
void motion_take_access(struct motion *motion, const struct target_event *event);

#endif

/* The selected thread's frames: unwound from its stack, or taken from its call history. */
#ifndef BACKTRAIL_TARGET_STATE_STACK_H
#define BACKTRAIL_TARGET_STATE_STACK_H

#include "src/target/state/thread_state.h"

enum stack_frame_kind {
	STACK_FRAME_REAL,
	STACK_FRAME_INLINED,
	STACK_FRAME_TAIL_CALL, /* It jumped to the frame within it, and nothing returns to it. */
	STACK_FRAME_SIGNAL,    /* GDB's "<signal handler called>". */
};

struct stack_frame {
	enum stack_frame_kind kind;
	struct code_location location; /* The PC, which in a caller is the return address. */
	bool after_call;
	function_id function;
	const char *name;
	const char *short_name;  /* Without a symbol, its module and its offset there. */
	struct source_line line; /* FILE is NULL if there is none. */
	bool at_line_start;
	size_t depth;      /* How many real, tail-call and signal frames are within it. */
	uint64_t sp;       /* 0 if it is not known. */
	bool is_inherited; /* From the parent of a forked child, and never returned to. */
};

enum stack_stop {
	STACK_WHOLE,
	STACK_HAS_MORE, /* Than were asked for. */
	STACK_UNAVAILABLE,
	STACK_BEHIND_GAP,
	STACK_AMBIGUOUS,
	STACK_BAD_MEMORY, /* At BAD_ADDRESS. */
	STACK_CORRUPT,
};

struct stack {
	VECTOR(struct stack_frame) frames; /* Innermost first; never empty. */
	enum stack_stop stop;
	uint64_t bad_address;
	bool from_history;
	bool replaces_damaged;     /* The thread is live, but its own stack made no sense. */
	bool returned_badly;       /* Frame 1 did not call frame 0: it returned there by mistake. */
	bool followed_bad_pointer; /* Frame 1 called or jumped to frame 0, where no code is. */
};

void stack_deinit(struct stack *stack);

/* At most MAX_FRAMES, and none beyond main(). */
MUST_CHECK struct bkt_error *stack_build(struct target *target, size_t max_frames,
					 struct stack *ret);

/* Whether STACK, from HISTORY, ends early because the older part of that was dropped. */
bool stack_lacks_callers(const struct stack *stack, struct history *history);

/* Those that are known in FRAME of STACK. */
MUST_CHECK struct bkt_error *stack_registers(struct target *target, const struct stack *stack,
					     const struct stack_frame *frame,
					     struct registers *ret);

/* Unwinds one frame from STATE. False if that cannot be done. */
bool stack_caller(struct thread_state state, uint64_t *pc, uint64_t *sp);

#endif

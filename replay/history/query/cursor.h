/*
 * Reading a history. A cursor is a plain value that stays valid while its number is kept; after
 * a renumbering it means nothing. Functions fail only for lack of memory, or where they say so:
 * a chunk that cannot be read shows as a gap.
 */
#ifndef BACKTRAIL_HISTORY_QUERY_CURSOR_H
#define BACKTRAIL_HISTORY_QUERY_CURSOR_H

#include "replay/history/history.h"
#include "replay/history/segment.h"

/* Any number from the history's first to its end. To move by instruction, change NUMBER. */
struct cursor {
	struct history *history;
	uint64_t number;
};

enum direction {
	FORWARD = 1,
	BACKWARD = -1,
};

enum entry_kind {
	ENTRY_INSN,
	ENTRY_GAP,
	ENTRY_NOTHING, /* The end position, when what runs next is not known. */
};

struct entry {
	enum entry_kind kind;
	uint64_t address;
	uint8_t code[MAX_INSN_SIZE];
	uint8_t size;
	enum isa isa;
	mapping_id mapping;
	function_id function;
	bool speculative;
	struct mark gap;
	uint64_t gap_last; /* A damaged part of a file is one gap of many numbers and segments. */
	uint64_t segment;
	int64_t level;
	size_t event_count; /* Events between the previous number and this one. */
};

enum frame_kind {
	FRAME_CURRENT,     /* Frame 0: ADDRESS is the cursor's. */
	FRAME_CALL,        /* ADDRESS is the return address. */
	FRAME_TAIL_CALL,   /* ADDRESS follows the jump. */
	FRAME_INTERRUPTED, /* By SIGNAL: ADDRESS runs next. */
};

struct frame {
	enum frame_kind kind;
	uint64_t address;
	mapping_id mapping;
	function_id function;
	int signal;
	bool is_inherited; /* From history_set_first_callers(), and never returned to. */
};

/* Whether ADDRESS lies just after the call, so that the frame's line is that of ADDRESS - 1. */
static inline bool frame_follows_call(const struct frame *frame)
{
	return frame->kind == FRAME_CALL || frame->kind == FRAME_TAIL_CALL;
}

enum stack_end {
	STACK_END_LIMIT,     /* There are more frames than were asked for. */
	STACK_END_HISTORY,   /* The history shows no further caller. */
	STACK_END_OUTERMOST, /* A coroutine began with the last frame. */
	STACK_END_GAP,       /* Further callers lie behind a gap. */
	STACK_END_AMBIGUOUS, /* Several suspended contexts could be the one that was resumed. */
};

struct call_stack {
	VECTOR(struct frame) frames; /* Innermost first. */
	enum stack_end end;
};

/* Code from START up to END. A MAPPING of 0 matches every mapping. */
struct code_range {
	uint64_t start;
	uint64_t end;
	mapping_id mapping;
};

bool code_ranges_overlap(const struct code_range *ranges, size_t count, mapping_id mapping,
			 uint64_t start, uint64_t size);

MUST_CHECK struct bkt_error *cursor_read(struct cursor cursor, struct entry *ret);

/* INDEX is below the entry's event_count. */
MUST_CHECK struct bkt_error *cursor_event(struct cursor cursor, size_t index, struct mark *ret);

MUST_CHECK struct bkt_error *cursor_segment(struct cursor cursor, struct segment *ret);

/* Segment NUMBER, from the history's first to the one that holds its end position. */
MUST_CHECK struct bkt_error *history_segment(struct history *history, uint64_t number,
					     struct segment *ret);

/* Callers include those that the history shows only by returning to them. */
MUST_CHECK struct bkt_error *cursor_call_stack(struct cursor cursor, size_t max_frames,
					       struct call_stack *ret);

/*
 * Moves to the nearest instruction beyond the cursor, and no further than LIMIT, that lies in one
 * of RANGES. If there is none it moves to LIMIT. If interrupted it stays where it had got to.
 */
MUST_CHECK struct bkt_error *cursor_find_code(struct cursor *cursor, enum direction direction,
					      uint64_t limit, const struct code_range *ranges,
					      size_t range_count, const struct observer *observer,
					      bool *found);

/* The same, for the nearest instruction at call level LEVEL or further out. */
MUST_CHECK struct bkt_error *cursor_find_level(struct cursor *cursor, enum direction direction,
					       uint64_t limit, int64_t level,
					       const struct observer *observer, bool *found);

/* For reading a long range quickly. Either function may be NULL; an error ends the walk. */
struct history_visitor {
	/* RUN is cut to the range asked for; NUMBER is that of its first instruction. */
	struct bkt_error *(*run)(void *context, uint64_t number, const struct run *run);
	/* NUMBER is a gap's own, or that of the instruction after an event. */
	struct bkt_error *(*mark)(void *context, uint64_t number, const struct mark *mark);
	void *context;
	/* Only which code ran matters: repeats and marks may be left out, and NUMBER be wrong. */
	bool takes_any_order;
};

/* Visits recorded numbers FIRST to LAST, with the events before each and after the very last. */
MUST_CHECK struct bkt_error *history_visit(struct history *history, uint64_t first, uint64_t last,
					   const struct history_visitor *visitor,
					   const struct observer *observer);

#endif

/* The public cursor. Unlike ours, it never stands at the end position. */
#ifndef BACKTRAIL_API_CURSOR_H
#define BACKTRAIL_API_CURSOR_H

#include "replay/api/handle.h"
#include "replay/history/query/cursor.h"

struct bkt_cursor {
	struct bkt_trace *trace;
	struct image *image;
	uint32_t thread_id;
	struct cursor position;
	uint64_t generation;

	struct call_stack stack;
	uint64_t stack_number; /* Where STACK was taken, or 0. */
	uint64_t stack_end;    /* A history that grows may show more callers. */

	/*
	 * After a search for a write, the times from which the next one goes on. A system call may
	 * write long after its instruction, when other threads have run.
	 */
	bool is_at_write;
	uint64_t before_write;
	uint64_t after_write;

	/* The results that were last given out, and what they point to. */
	struct entry entry;
	struct bkt_instruction instruction;
	struct bkt_segment segment;
	struct bkt_frame frame;
	struct bkt_value value;
	struct bkt_write write;
	byte_vector bytes;
	char *reason;
};

MUST_CHECK struct bkt_error *api_cursor_check_readable(const struct bkt_cursor *cursor,
						       struct history_stats *ret);
MUST_CHECK struct bkt_error *api_cursor_check_movable(const struct bkt_cursor *cursor,
						      enum bkt_direction direction,
						      struct history_stats *ret);

#endif

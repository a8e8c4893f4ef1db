/*
 * Goes forwards through the ids of one history, without expanding its chunks. Instructions are
 * counted only when a number is asked for.
 */
#ifndef BACKTRAIL_COMPARE_WALKER_H
#define BACKTRAIL_COMPARE_WALKER_H

#include "replay/compare/compared_code.h"
#include "replay/history/store/chunk.h"

enum walker_state {
	WALKER_AT_INSN,
	WALKER_AT_GAP,
	WALKER_AT_END,
};

/* All zeros, with CODE and THREAD set, is ready for walker_seek(). */
struct walker {
	struct compared_code *code;
	struct trace_thread *thread;
	enum walker_state state;

	/* The last instruction that both sides ran in step; the id is 0 after any other move. */
	run_id previous_id;
	uint32_t previous_index;
	uint64_t handler_start; /* Of a signal handler that it has entered alone, or 0. */
	struct mark event;      /* That signal, or the thread's end; else MARK_NOTE. */

	size_t chunk;
	struct chunk_buffer buffer;
	const run_id *ids;
	uint32_t count;
	uint32_t index;
	uint32_t offset; /* How many instructions of that id lie behind it. */
	uint32_t counted_index;
	uint64_t counted_number;
};

void walker_deinit(struct walker *walker);

/* To a number that the history keeps, or its end, past the events before it. */
MUST_CHECK struct bkt_error *walker_seek(struct walker *walker, uint64_t number);
uint64_t walker_number(struct walker *walker);

/* Whether both are at the same instruction of the same build. */
bool walkers_agree(const struct walker walkers[SIDES]);

/* Moves both for as long as they agree. */
MUST_CHECK struct bkt_error *walkers_run_in_step(struct walker walkers[SIDES]);

/* To the nearest instruction that is compared, or gap, or the end. It may be there already. */
MUST_CHECK struct bkt_error *walker_skip_system_code(struct walker *walker);

#endif

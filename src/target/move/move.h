/* Moving the selected thread: by running the process, or through the history either way. */
#ifndef BACKTRAIL_TARGET_MOVE_MOVE_H
#define BACKTRAIL_TARGET_MOVE_MOVE_H

#include "src/target/move/move_types.h"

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

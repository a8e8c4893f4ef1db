/* Reading the instruction at a thread's position. */
#ifndef BACKTRAIL_TARGET_STATE_HISTORY_STATE_H
#define BACKTRAIL_TARGET_STATE_HISTORY_STATE_H

#include "src/target/state/thread_state.h"

/* As target_known_entry(), at STATE's position in its thread's history. */
MUST_CHECK struct bkt_error *state_recorded_entry(struct thread_state state, struct entry *ret);

#endif

/* Whether a stack from a history ends because it is complete, or because the history does. */
#ifndef BACKTRAIL_TARGET_STATE_OUTERMOST_H
#define BACKTRAIL_TARGET_STATE_OUTERMOST_H

#include "replay/history/query/cursor.h"
#include "replay/trace.h"

/* Whether CALLS, from HISTORY, go out to where a process or a thread begins. */
bool calls_reach_outermost(const struct trace *trace, struct history *history,
			   const struct call_stack *calls);

#endif

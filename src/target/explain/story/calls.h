/* The calls that are in progress at an instruction, from the history, which cannot be smashed. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_CALLS_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_CALLS_H

#include "replay/history/query/cursor.h"
#include "src/target/dataflow/dataflow.h"

typedef VECTOR(struct instant) instant_vector;

struct cursor cursor_of(const struct trace *trace, struct instant at);

/* Unlike dataflow_instant_of(), it needs no values. The time is then 0. */
MUST_CHECK struct bkt_error *instant_of(struct trace *trace, uint32_t thread, uint64_t number,
					struct instant *ret);

/* AT itself, then the call or jump that led to its function, and so on outwards, up to a limit. */
MUST_CHECK struct bkt_error *calls_at(struct trace *trace, struct instant at, instant_vector *ret);

/* Moves *AT to the instruction before it in the same invocation, past any call that was made. */
MUST_CHECK struct bkt_error *step_back_over_calls(struct trace *trace, struct instant *at,
						  struct entry *entry, bool *found);

/* Whether FUNCTION is one of NAMES, which end with NULL, under any of glibc's aliases. */
bool function_is_one_of(struct image *image, function_id function, const char *const *names);

/* The outermost of CALLS that is in one of NAMES and has a caller, or NULL. */
const struct instant *calls_find(struct image *image, const instant_vector *calls,
				 const char *const *names);

/* The innermost of CALLS that is in the program's own code, or NULL. */
const struct instant *calls_find_own(struct image *image, const instant_vector *calls);

/* Moves *AT back to the last time that its thread entered one of NAMES. */
MUST_CHECK struct bkt_error *find_last_entry(struct trace *trace, const char *const *names,
					     struct instant *at, bool *found);

#endif

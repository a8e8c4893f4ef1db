/* An explanation while it is being written, and the phrases that all kinds of failure use. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_STORY_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_STORY_H

#include "src/target/dataflow/origin.h"
#include "src/target/dataflow/site.h"
#include "src/target/explain/story/explanation.h"
#include "src/target/explain/story/failure.h"

struct story {
	struct target *target;
	struct trace *trace;
	struct dataflow *dataflow; /* NULL without values. */
	struct failure failure;
	struct explanation *explanation;
	const char *message; /* From message_of_failure(), or NULL. */
	bool names_threads;  /* Each sentence does, so that story_where() need not. */
	/* The first of the functions below that failed. They go on with empty texts. */
	struct bkt_error *error;
};

/* Texts last as long as the explanation. */
PRINTF_LIKE(2) const char *story_text(struct story *story, const char *format, ...);

/* "1,204,113 instructions" or "1 byte". */
const char *story_count(struct story *story, uint64_t count, const char *noun);

struct source_site story_site(struct story *story, struct instant at);

/* Whether two instructions run for one line of the program's own code, in one thread. */
bool story_is_same_line(struct story *story, struct instant one, struct instant other);

/* "bill.c:19", or without lines the function. */
const char *story_line(struct story *story, struct instant at);

/*
 * "in clear_name at bill.c:19" or "in memset, called from clear_name at bill.c:19". It begins with
 * "by thread 2 " unless that is the one that failed.
 */
const char *story_where(struct story *story, struct instant at);

/* The same, of the program's own code alone. */
const char *story_own_where(struct story *story, struct instant at);

typedef VECTOR(struct source_place) source_place_vector;

/* The frames at AT, real or inlined, that are the program's own and have lines; innermost first. */
void story_own_frames(struct story *story, struct instant at, source_place_vector *ret);

/* "main (a.c:20)". */
const char *story_frame_text(struct story *story, struct source_place frame);

/*
 * " Callers: close_all (a.c:7), main (a.c:20).", for a line that may be in a helper which many use.
 * It is empty if no code of the program's own called that.
 */
const char *story_callers(struct story *story, struct instant at);

/* " in thread 2,", or nothing if the program has only one. */
const char *story_thread_aside(struct story *story, struct instant at);

/* ", 1,204,113 instructions earlier", than the failure; or nothing if it was just before. */
const char *story_how_long_ago(struct story *story, struct instant at);

/* Adds a step that is about the instruction AT. */
PRINTF_LIKE(3) void story_tell(struct story *story, struct instant at, const char *format, ...);

/* Adds a step that is about no instruction, as where the recording shows no more. */
PRINTF_LIKE(2) void story_remark(struct story *story, const char *format, ...);

/* The first step, for a signal: "SIGSEGV in total_of at bill.c:31: " and the text. */
PRINTF_LIKE(2) void story_tell_signal(struct story *story, const char *format, ...);
PRINTF_LIKE(3)
void story_tell_signal_at(struct story *story, struct instant at, const char *format, ...);

PRINTF_LIKE(2) void story_conclude(struct story *story, const char *format, ...);

/* Says that the cause was not reached, and why. */
void story_stop(struct story *story, const char *reason);

/* Whether AT is the instruction that failed, which never ran. */
bool story_is_failure(const struct story *story, struct instant at);

/* Of what PLACE held just before AT, for up to MOST_STEPS. */
MUST_CHECK struct bkt_error *story_origin(struct story *story, struct instant at,
					  struct place place, size_t most_steps,
					  struct origin *ret);

/* Whether there are values. If not, it remarks that they would show WHAT. */
bool story_needs_values(struct story *story, const char *what);

/* Instruction COUNT before AT. BKT_ERROR_NOT_FOUND if the history does not go back so far. */
MUST_CHECK struct bkt_error *story_step_back(struct story *story, struct instant at, uint64_t count,
					     struct instant *ret, struct entry *entry);

#endif

/*
 * The one time at which all threads of a full recording are. Moving it costs nothing: the replayer
 * is asked only once somebody wants registers or memory.
 */
#ifndef BACKTRAIL_TARGET_VALUES_TIMELINE_H
#define BACKTRAIL_TARGET_VALUES_TIMELINE_H

#include "replay/trace.h"
#include "replay/values/values.h"

struct recorded_signal {
	uint64_t time;
	uint32_t thread;
	int number;
};

/* All zeros, with TRACE set, is at the end. */
struct timeline {
	struct trace *trace;
	bool starts_at_exec; /* For a debugger that cannot follow a process back through one. */
	bool in_past;
	uint64_t time;    /* Only in the past. */
	bool is_diverted; /* A debugger is calling a function, on a copy of the state. */

	struct replayer *replayer;
	uint64_t replayer_start; /* The event offset of the first checkpoint when it was created. */
	bool has_sought;
	uint64_t sought_time;
	bool is_lost;           /* At SOUGHT_TIME. */
	uint64_t told_loss_end; /* Of the loss that the user has just heard of, or 0. */

	thread_position_vector threads;
	uint64_t threads_time;
	struct space space;
	bool has_space;

	VECTOR(struct recorded_signal) signals; /* Those in one stretch of the log. */
	uint64_t signals_from;
	uint64_t signals_to;
};

enum presence {
	THREAD_PRESENT,
	THREAD_NOT_STARTED,
	THREAD_ENDED,
};

/* Forgets everything but its trace and setting. Call it before the trace's values are deleted. */
void timeline_reset(struct timeline *timeline);

/* The other functions need this to be true. */
bool timeline_has_values(const struct timeline *timeline);

uint64_t timeline_start(const struct timeline *timeline);

/* For a program that exited, that is just before its last system call. */
uint64_t timeline_end(const struct timeline *timeline);
uint64_t timeline_now(const struct timeline *timeline);

/* A TIME at or beyond the end leaves the past. Any diversion ends. */
void timeline_go(struct timeline *timeline, uint64_t time);

/* Call when the process has run or was changed, so that the end is no longer what it was. */
void timeline_grow(struct timeline *timeline);

MUST_CHECK struct bkt_error *timeline_threads_at(const struct timeline *timeline, uint64_t time,
						 thread_position_vector *ret);

/* Those that exist now. *RET lasts until the next move. */
MUST_CHECK struct bkt_error *timeline_threads(struct timeline *timeline,
					      const thread_position_vector **ret);

/* THREAD's next instruction at TIME, when THREADS existed. */
enum presence timeline_position_at(const struct timeline *timeline, uint64_t time,
				   const thread_position_vector *threads,
				   const struct trace_thread *thread, uint64_t *number);

/* The same, now. */
MUST_CHECK struct bkt_error *timeline_position(struct timeline *timeline, uint32_t thread,
					       enum presence *presence, uint64_t *number);

/* The thread that runs next or, at the end, ran last. */
MUST_CHECK struct bkt_error *timeline_running_thread(struct timeline *timeline, uint32_t *ret);

MUST_CHECK struct bkt_error *timeline_need_replayer(struct timeline *timeline);

/* Brings the replayer to the present time. *RET is NULL if values are lost; the user is told. */
MUST_CHECK struct bkt_error *timeline_seek(struct timeline *timeline, struct replayer **ret);

/*
 * Brings the replayer to any TIME, silently, and leaves the present as it is. *LOSS says why there
 * are no values there, or is NULL.
 */
MUST_CHECK struct bkt_error *timeline_look_at(struct timeline *timeline, uint64_t time,
					      const char **loss);

/* Tells the user which instructions ran at times START up to END, after PREFIX. */
void timeline_tell_loss(struct timeline *timeline, const char *prefix, uint64_t start, uint64_t end,
			const char *reason);

/* The mappings as they are now, or where that is not known, at the end. */
const struct space *timeline_space(struct timeline *timeline);

/* Whether the program could read ADDRESS. It follows a seek that found values. */
bool timeline_is_readable(const struct timeline *timeline, uint64_t address);

/* Writes the mappings as /proc/PID/maps would. False if they are not known. */
bool timeline_write_memory_map(struct timeline *timeline, FILE *stream);

#endif

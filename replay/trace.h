/* Everything recorded about one program: its code, and a history for each thread. */
#ifndef BACKTRAIL_TRACE_H
#define BACKTRAIL_TRACE_H

#include <time.h>

#include "replay/history/history.h"
#include "replay/image/space.h"

enum {
	THREAD_NAME_SIZE = 64
};

struct trace_thread {
	uint32_t id; /* From 1, in order of appearance. */
	int32_t pid; /* 0 where unknown. */
	int32_t tid;
	char name[THREAD_NAME_SIZE];
	struct history *history;
	struct registers registers; /* At the end position. */
	int signal;                 /* That it had received there, or 0. */
	bool ended;
};

/* A line for `backtrail info`. */
struct trace_fact {
	char *name;
	char *value;
};

#define FACT_CHAOS_SEED "chaos seed"

/* The values of these facts are thread ids. A recording opens in the first that it has. */
#define FACT_FAILING_THREAD "failing thread"
#define FACT_ENDING_THREAD "ended by thread"

/* Where that thread failed, if it ran on afterwards. */
#define FACT_FAILING_INSN "failed at"

/* For trace_limit.c. */
struct trace_usage {
	VECTOR(struct trace_thread *) retired; /* In the order in which they ended. */
	uint64_t timestamps_size; /* Of theirs, in bytes. Some may have been dropped since. */
	bool told_of_threads;
	uint64_t code;        /* In bytes, when it was last measured, */
	uint64_t kept_code;   /* and when it was last reclaimed. */
	uint64_t measured_at; /* How far the trace had grown then. */
};

struct trace {
	struct image *image;
	struct run_table *runs;
	struct history_store *store;
	struct values *values;       /* NULL unless it is a full recording. The trace owns it. */
	struct packed_files *packed; /* NULL unless it was packed. The trace owns it. */
	struct space space;          /* At the end of the trace. */
	enum isa isa;
	mapping_id program;                    /* The main executable, or 0. */
	byte_vector auxv;                      /* Empty where unknown. */
	VECTOR(struct trace_thread *) threads; /* By rising id. */
	VECTOR(struct trace_fact) facts;
	struct trace_usage usage;
	struct timespec written; /* When its file was last changed; zero if it has none. */
	const struct observer *observer;
};

MUST_CHECK struct bkt_error *trace_create(enum isa isa, const struct observer *observer,
					  struct trace **ret);
void trace_destroy(struct trace *trace);

/* A thread with an empty history. ID is higher than any before, or 0 for the next one. */
MUST_CHECK struct bkt_error *trace_add_thread(struct trace *trace, uint32_t id, int32_t pid,
					      int32_t tid, struct trace_thread **ret);

struct trace_thread *trace_find_thread(const struct trace *trace, uint32_t id);

/* Deletes THREAD, and counts it as dropped. */
MUST_CHECK struct bkt_error *trace_drop_thread(struct trace *trace, struct trace_thread *thread);

/* Deletes all threads and their histories. The image stays. */
void trace_clear_threads(struct trace *trace);

/* Adds a fact, or replaces the one of that name. "source" names where the trace came from. */
MUST_CHECK PRINTF_LIKE(3) struct bkt_error *trace_set_fact(struct trace *trace, const char *name,
							   const char *format, ...);

/* Where there is no such fact, the first gives NULL and the second an empty text. */
const char *trace_find_fact(const struct trace *trace, const char *name);
const char *trace_fact(const struct trace *trace, const char *name);

/* Notes that the trace ends before the program did. The first CAUSE, which may be NULL, stays. */
MUST_CHECK struct bkt_error *trace_cut_short(struct trace *trace, const char *cause);

/* NULL unless it was. */
const char *trace_why_cut_short(const struct trace *trace);

/* How many threads that had ended were dropped whole. */
uint64_t trace_dropped_threads(const struct trace *trace);
MUST_CHECK struct bkt_error *trace_set_dropped_threads(struct trace *trace, uint64_t count);

/* Notes that recording starts now. */
MUST_CHECK struct bkt_error *trace_note_start(struct trace *trace);

/* When recording started or, if the trace does not say, when its file was written. Else zero. */
struct timespec trace_recording_time(const struct trace *trace);

/* Reads all of a trace that lies in a file, so that damage shows in each history's statistics. */
MUST_CHECK struct bkt_error *trace_verify(struct trace *trace, const struct observer *observer);

/* Names the code that ran without symbols or lines, if its files have them now. */
MUST_CHECK struct bkt_error *trace_adopt_symbols(struct trace *trace);

/* The same, after the user has said where files are. The histories must not grow any more. */
MUST_CHECK struct bkt_error *trace_find_files_again(struct trace *trace);

#endif

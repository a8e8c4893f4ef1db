/* A process or a saved trace as GDB sees it: an inferior with threads. */
#ifndef BACKTRAIL_REMOTE_INFERIOR_H
#define BACKTRAIL_REMOTE_INFERIOR_H

#include "src/remote/tdesc/layout.h"
#include "src/target/execution/execution.h"
#include "src/target/raw_breakpoint.h"
#include "src/target/state/link_map.h"

/* Either part may be ALL_IDS or ANY_ID. */
struct thread_pattern {
	int64_t pid;
	int64_t tid;
};

enum action_kind {
	ACTION_NONE,
	ACTION_CONTINUE,
	ACTION_STEP,
	ACTION_STOP,
};

/* What the client wants of a thread. */
struct action {
	enum action_kind kind;
	int signal;           /* To deliver; for ACTION_STOP, to report. */
	uint64_t range_start; /* ACTION_STEP goes on while the PC is in this range. */
	uint64_t range_end;

	/* In a full recording; see struct resume_request. */
	bool is_backward;
	bool is_alone;
};

/* A source records a whole process, but the client turns tracing on and off thread by thread. */
enum btrace_switch {
	BTRACE_DEFAULT,
	BTRACE_ON,
	BTRACE_OFF,
};

/* The part of a history that the client holds. */
struct shown_history {
	bool is_known;
	uint64_t generation;
	uint64_t first;
	uint64_t end;
	uint64_t pc; /* What it expects at number END. */
	bool is_window;
};

struct thread_trace {
	enum btrace_switch switched;
	uint64_t buffer_size;
	uint64_t floor; /* The oldest number to send, since the client turned tracing on. */
	uint64_t floor_generation; /* FLOOR holds only for this generation of the history. */
	struct shown_history shown;
	uint64_t resend_from;  /* If not 0, the next full read starts there. */
	uint64_t window_first; /* If not 0, the user has chosen what to show. */
	uint64_t window_last;
};

struct remote_thread {
	struct inferior *inferior;
	uint32_t id;
	int32_t tid;
	struct action action;
	struct thread_trace trace;
	int owed_signal;  /* That LLDB was told of as an exception, and so will not pass on, */
	uint64_t owed_at; /* and the PC at which the thread is to get it. */
};

struct inferior {
	struct target target;
	int32_t pid;
	struct layout layout;
	struct library_list final_libraries; /* Of a saved full recording. */
	VECTOR(struct remote_thread *) threads;
	struct thread_pattern forked_by; /* In a new child, until it is first resumed; else zero. */
	bool is_resumed;
	bool is_replaying;   /* It was last resumed in a full recording, */
	bool is_backward;    /* and in this direction. */
	int replayed_signal; /* That it was last reported with in the past, or 0. */
	bool has_ended;      /* The client knows, or will from a queued stop reply. */
};

MUST_CHECK struct bkt_error *inferior_create(const struct observer *observer,
					     struct inferior **ret);
void inferior_destroy(struct inferior *inferior);

/* The inferior whose target that is. */
static inline struct inferior *inferior_of(struct target *target)
{
	return (struct inferior *)((char *)target - offsetof(struct inferior, target));
}

static inline enum isa inferior_isa(const struct inferior *inferior)
{
	return inferior->target.trace ? inferior->target.trace->isa : target_host_isa();
}

struct remote_thread *inferior_find_thread(const struct inferior *inferior, uint32_t id);

/* Matches the list with the target's. Pointers to threads that are gone become invalid. */
MUST_CHECK struct bkt_error *inferior_sync_threads(struct inferior *inferior);

/* The libraries of a saved trace that a client is told of at the time of STATE. */
MUST_CHECK struct bkt_error *inferior_libraries(struct thread_state state,
						struct library_list *ret);

/* The same for the same libraries in any order. */
uint64_t library_list_hash(const struct library_list *list);

bool remote_thread_is_running(const struct remote_thread *thread);

/* The signal that it was last reported with, if that was the program's own. */
int remote_thread_signal(const struct remote_thread *thread);

/* In a saved trace, a thread appears to be at the end of the window that the user has chosen. */
struct thread_state remote_thread_state(const struct remote_thread *thread);

#endif

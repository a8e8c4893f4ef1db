/*
 * Running threads: forwards in a live process, or either way through a history. A front end resumes
 * the threads that it wants to move, and then waits for events. Nothing moves outside a wait.
 */
#ifndef BACKTRAIL_TARGET_EXECUTION_EXECUTION_H
#define BACKTRAIL_TARGET_EXECUTION_EXECUTION_H

#include <poll.h>

#include "src/target/target.h"

enum target_event_kind {
	TARGET_NOTHING,     /* The wait ended for another reason. */
	TARGET_STEPPED,     /* The step is done, or the thread has reached its request's UNTIL. */
	TARGET_BREAKPOINT,  /* The PC is at a breakpoint. */
	TARGET_WATCHPOINT,  /* At ADDRESS. */
	TARGET_SIGNAL,      /* Signal VALUE is delivered only if a resume request names it. */
	TARGET_INTERRUPTED, /* By target_interrupt(). */
	TARGET_NO_HISTORY,  /* The thread is at the start or the end of its history. */
	TARGET_VALUES_LOST, /* A search has passed instructions without values, and has said so. */
	TARGET_LIMIT,       /* Its history reached the limit, and stop_at_limit is on. */
	TARGET_EXEC,        /* At the new program's first instruction. Raw breakpoints are gone. */
	TARGET_NEW_THREAD,  /* Stopped before its first instruction. */
	TARGET_THREAD_EXIT, /* The thread is gone. */
	TARGET_FORK,    /* It has a new process, for target_adopt_child(). Nothing has stopped. */
	TARGET_FORKED,  /* It has a new process VALUE, and both are stopped. */
	TARGET_VFORKED, /* The same, but they share memory, and the thread is still in vfork. */
	TARGET_VFORK_DONE,     /* It has returned from that. */
	TARGET_SYSCALL_ENTRY,  /* Of system call VALUE. */
	TARGET_SYSCALL_RETURN, /* Of system call VALUE. */
	TARGET_RELEASED,       /* We have detached, so that the program can trace it itself. */
	TARGET_EXITED,         /* The process is gone, with status VALUE. */
	TARGET_KILLED,         /* The process is gone, by signal VALUE. */
};

/* Only the thread that it names has stopped. */
struct target_event {
	enum target_event_kind kind;
	struct target *target;
	uint32_t thread_id;
	int32_t tid; /* Only from a live process. */
	int value;
	uint64_t address;
	struct live *child;
};

/* What to do about a breakpoint at the PC of a live thread. A replay always skips it. */
enum breakpoint_at_pc {
	SKIP_REPORTED_BREAKPOINT, /* Skip it if the thread has reported it, or is to be stepped. */
	SKIP_BREAKPOINT,
	HIT_BREAKPOINT,
};

struct resume_request {
	uint32_t thread_id;
	enum direction direction;
	bool single_step;
	enum breakpoint_at_pc at_pc;
	int signal;     /* For a live thread to get, or 0. */
	uint64_t until; /* For a replay: an instruction number to go no further than, or 0. */

	/* In a full recording, all threads move on the request of one. */
	bool is_alone; /* The others stop at nothing. */
};

/* Each is described at the function that calls it, below. */
struct execution_ops {
	struct bkt_error *(*resume)(struct target *target, const struct resume_request *request);
	bool (*is_running)(const struct target *target, uint32_t id);
	void (*interrupt)(struct target *target, uint32_t id);
	struct bkt_error *(*stop_all)(struct target *target);
	struct bkt_error *(*wait)(struct target *target, struct pollfd *input, int timeout_ms,
				  struct target_event *ret);
};

extern const struct execution_ops live_execution_ops;
extern const struct execution_ops history_execution_ops;
extern const struct execution_ops value_execution_ops;

/* Whether resuming the thread in DIRECTION would let the process run, as opposed to a replay. */
bool target_resumes_live(const struct target *target, uint32_t id, enum direction direction);

/* Lets a stopped thread move from the next wait on. It does nothing to one that is running. */
MUST_CHECK struct bkt_error *target_resume(struct target *target,
					   const struct resume_request *request);

/* From target_resume() until the thread's stop is reported. */
bool target_thread_is_running(const struct target *target, uint32_t id);

/* Asks a running thread to stop. It reports TARGET_INTERRUPTED, or what happened first. */
void target_interrupt(struct target *target, uint32_t id);

/*
 * Stops all threads and reports nothing. A thread that had something to report keeps it until it
 * is resumed. If the process ends meanwhile, the next wait says so.
 */
MUST_CHECK struct bkt_error *target_stop_all(struct target *target);

/*
 * Serves TARGETS, in that order, until one has an event, INPUT (which may be NULL) is ready, a
 * signal handler of ours has run, or a tenth of a second has passed. A search of a history can take
 * longer: it reports progress to the observer, which may interrupt it.
 */
MUST_CHECK struct bkt_error *target_wait(struct target *const *targets, size_t count,
					 struct pollfd *input, struct target_event *ret);

/*
 * A debugger's call of a function in a full recording. In between, the state can be written, and a
 * thread that is resumed forwards runs away from the recording. Any move also ends the call.
 */
MUST_CHECK struct bkt_error *target_begin_call(struct target *target);
void target_end_call(struct target *target);

/* Whether SIGNAL goes to the program without an event. At first none does. */
void target_pass_signal(struct target *target, int signal, bool pass);

/* The signal that the thread stopped with and has not been resumed from, or 0. */
int target_stop_signal(const struct target *target, uint32_t id);

/* Forgets that signal, so that the thread does not get it when we detach. */
void target_discard_signal(struct target *target, uint32_t id);

#endif

/*
 * The source behind `record full`: `soft`, and an event log from which any state can be replayed.
 * One thread has the turn at a time. Most system calls are logged by a runtime in the program; the
 * rest, and signals and single steps, from here. doc/recorder.md tells the whole story.
 */
#ifndef BACKTRAIL_SOURCE_FULL_FULL_H
#define BACKTRAIL_SOURCE_FULL_FULL_H

#include "src/recorder/chaos/switch_points.h"
#include "src/recorder/memory/memory_recorder.h"
#include "src/recorder/runtime/shared.h"
#include "src/source/full/cpu_level.h"
#include "src/source/soft/soft.h"

/* A call that we make or finish from outside. */
struct stopped_call {
	enum {
		CALL_NONE,
		CALL_ENTERED,
		CALL_RETURNED, /* It is finished and logged once the thread has the turn. */
	} phase;
	struct syscall_plan plan;
	enum syscall_handling handling;
	bool uses_scratch;
	bool is_orphaned_restart; /* It began before we did, so we know only its arguments. */
	bool was_interrupted;     /* By us, to take the turn away. */
	bool has_given_up_turn;
	struct registers registers; /* If so, these two are what a checkpoint takes. */
	byte_vector xstate;
};

enum step_kind {
	STEP_IS_REPLAYED,
	STEP_IS_LOGGED,   /* Its results are. */
	STEP_IS_SKIPPED,  /* Its registers and what it wrote are logged. */
	STEP_IS_COMPARED, /* The same, where only comparing pages can tell what it wrote. */
};

struct stopped_step {
	enum step_kind kind;
	struct guest_insn insn;
	struct extent written;
	uint64_t sp;
	struct masked_step masked;
};

struct full_thread {
	struct soft_thread soft;
	uint64_t logged_number;  /* The log has run its instructions up to here. */
	struct call_state *call; /* In the program; NULL until it has a context. */
	struct stopped_call stopped_call;
	struct stopped_step step;
	siginfo_t siginfo;
	struct rseq_configuration rseq; /* What we have unregistered. */
	uint64_t slice_number;   /* Of its instruction, when its last slice ended in chaos mode. */
	uint64_t switched_at;    /* The switch point at which it waits, or 0. */
	uint64_t delayed_until;  /* In chaos mode, a time of the log; or 0. */
	uint64_t switching_odds; /* In chaos mode, against its falling behind at a switch point. */
	unsigned ticks_overdue;  /* Since it was asked for the turn. */
};

/* What the kernel will write once a thread has made its last call. */
struct thread_exit {
	uint32_t id; /* 0 if no thread is exiting. */
	pid_t tid;
	uint64_t tid_address;
	bool needs_comparing;
};

typedef VECTOR(struct extent) extent_vector;

/* The program's memory as it was before a call. */
struct syscall_check {
	bool is_on;
	uint32_t thread; /* That makes the call, or 0. */
	byte_vector bytes;
	struct hash_map page_ends; /* In BYTES, by address. */
};

struct window_state {
	bool has_cut_histories;
	bool is_held;
	uint64_t held_at; /* The time of the log. */
};

struct chaos {
	struct switch_points points; /* These two are under the translator's lock. */
	bool is_switching;           /* The program has started a second thread. */
	uint64_t chance;             /* For the choices at the end of a slice. */
	uint64_t starving_odds;
	unsigned slice_doublings;
	bool suspects_libraries;
	uint64_t visits;
	uint64_t renewals; /* Of switch points. */
	uint64_t renewed_time;
	int64_t highest_priority;
	int64_t lowest_priority;
	int64_t start_ns;
	int64_t starved_ns; /* So far, of all threads. */
};

struct full {
	struct soft soft;
	struct values *values;          /* NULL until the first checkpoint. */
	struct memory_recorder *memory; /* NULL until then, and during exec. */
	struct hash_map threads;        /* By id. */
	struct bkt_error *failure;      /* From a function that could not return it. */
	byte_vector buffer;
	byte_vector xstate_template; /* Some thread's, for its size and what the kernel adds. */
	uint64_t slow_calls;
	bool is_ending; /* The process is about to die, and its last checkpoint has been taken. */
	bool was_killed;
	bool has_had_rseq;
	struct thread_exit exit;
	struct syscall_check check;
	struct window_state window;

	/* Both are empty while the translator is not in the program. */
	struct shared_mapping runtime;
	struct shared_mapping log;
	uint64_t log_tail;
	bool stops_at_all_calls;

	struct shared_turn *turn; /* In the log, or else OWN_TURN. */
	struct shared_turn own_turn;
	struct chaos chaos;
	int timer_fd;
	int64_t counted_tick_ns; /* When a tick last counted against a thread that keeps the turn.
				  */
	bool slice_is_over;
	unsigned ticks_unanswered; /* In a row, by a thread that cannot give up the turn. */
	bool waiters_go_next; /* Those that wait in the program, before those that are stopped. */
	bool wants_checkpoint;
	uint64_t checkpoint_offset; /* Of the log, at the last one. */
	uint64_t tick_offset;       /* And at the last tick. */
};

static inline struct full *full_of(struct source *source)
{
	return (struct full *)source;
}

static inline struct full_thread *full_thread_of(struct source_thread *thread)
{
	return (struct full_thread *)thread;
}

static inline struct full *full_of_thread(const struct full_thread *thread)
{
	return full_of(thread->soft.base.source);
}

static inline struct task *full_task(const struct full_thread *thread)
{
	return thread->soft.base.task;
}

static inline uint32_t full_id(const struct full_thread *thread)
{
	return thread->soft.base.record->id;
}

static inline struct full_thread *full_find_thread(const struct full *full, uint32_t id)
{
	return (struct full_thread *)(uintptr_t)hash_map_get(&full->threads, id);
}

static inline bool full_runs_in_cache(const struct full_thread *thread)
{
	return thread->soft.context && thread->soft.context->running;
}

static inline bool full_is_chaotic(const struct full *full)
{
	return full->soft.base.has_priorities;
}

/* log.c */

MUST_CHECK struct bkt_error *log_event(struct full *full, const struct replay_event *event);
MUST_CHECK struct bkt_error *log_loss(struct full *full, const char *reason);

/* Takes over what the runtime has logged. Threads may be running. */
MUST_CHECK struct bkt_error *log_drain(struct full *full);

/* Reads THREAD's ring up to its head, and logs its new instructions as KIND: run or skipped. */
MUST_CHECK struct bkt_error *log_instructions(struct full_thread *thread, enum event_kind kind);

/* These log the state of a stopped thread as it is now. */
MUST_CHECK struct bkt_error *log_registers(struct full_thread *thread);
MUST_CHECK struct bkt_error *log_memory(struct full *full, uint32_t thread, struct extent extent);

MUST_CHECK struct bkt_error *log_return(struct full *full, uint32_t thread,
					const struct syscall_event *event);
MUST_CHECK struct bkt_error *log_mapping_changes(struct full *full, struct task *task,
						 uint32_t thread,
						 const struct syscall_event *event);

MUST_CHECK struct bkt_error *read_xstate(struct task *task, byte_vector *ret);

/* runtime_state.c */

/* Gives a stopped THREAD all that it needs to run translated, if it can. */
MUST_CHECK struct bkt_error *runtime_prepare(struct full_thread *thread);

/* Before the translator leaves the program. */
void runtime_forget(struct full *full);

/* If THREAD has stopped in the runtime, puts it back in its block, before or after the call. */
void runtime_leave(struct full_thread *thread, bool *caused_fault, bool *must_step);

/* Of a thread that has given up the turn in the runtime. XSTATE comes in with the kernel's form. */
void runtime_get_registers(struct full_thread *thread, struct registers *ret, byte_vector *xstate);

/* foreign.c */

/* Has translated code follow the foreign memory of CONTEXT, a struct full. No thread runs. */
void foreign_update(void *context);

/* THREAD has a new context. */
void foreign_prepare(struct full_thread *thread);

/* If THREAD has stopped in foreign.S, puts it back in its block, and returns true. */
bool foreign_leave(struct full_thread *thread, bool *caused_fault, bool *must_step);

/* turn.c */

MUST_CHECK struct bkt_error *turn_start_timer(struct full *full);
MUST_CHECK struct bkt_error *turn_may_proceed(struct source_thread *base, bool *ret);

/* Ends slices, and takes the checkpoints that are due. */
MUST_CHECK struct bkt_error *turn_service(struct full *full);

/* Keeps all threads from running, unless one does now. Give *OWNER to turn_unlock(). */
bool turn_try_lock(struct full *full, uint32_t *owner);
void turn_unlock(struct full *full, uint32_t owner);

/* The owner has stopped or ended, and has no more use for it. */
void turn_release(struct full *full);

/* A stopped thread may have been woken to take the turn. */
void turn_pass_wake_on(struct full *full);

/* chaos.c */

/* These two do nothing unless the settings ask for chaos. */
void chaos_start(struct full *full);
MUST_CHECK struct bkt_error *chaos_add_thread(struct full_thread *thread);

/* The address space has gone. The caller holds the translator's lock. */
void chaos_forget_code(struct full *full);

/* THREAD is about to be stepped. True if it has left a switch point, and must be scheduled anew. */
bool chaos_visit_point(struct full_thread *thread);

/* OWNER may be NULL. Returns the length of the next slice, in nanoseconds. */
long chaos_end_slice(struct full *full, struct full_thread *owner);

/* syscall.c */

MUST_CHECK struct bkt_error *call_before(struct source_thread *base, const struct syscall *call);
MUST_CHECK struct bkt_error *call_entered(struct source_thread *base, bool is_restarted);
MUST_CHECK struct bkt_error *call_exited(struct source_thread *base, const struct syscall *call);

/* No thread runs, for both: they finish the calls that have returned. */
MUST_CHECK struct bkt_error *call_finish(struct full_thread *thread);
MUST_CHECK struct bkt_error *call_finish_all(struct full *full);

/* Finishes a call that has returned, unless some thread runs. */
MUST_CHECK struct bkt_error *call_try_to_finish(struct full_thread *thread);

/* Unregisters a stopped THREAD's rseq area, which the kernel writes at any time, until we leave. */
MUST_CHECK struct bkt_error *call_suspend_rseq(struct full_thread *thread);

/* Makes sure that the kernel keeps no address of our scratch memory for a stopped THREAD. */
MUST_CHECK struct bkt_error *call_leave_scratch(struct full_thread *thread);

/* syscall_check.c. Around a call that keeps the turn. */
MUST_CHECK struct bkt_error *syscall_check_begin(struct full_thread *thread);
MUST_CHECK struct bkt_error *syscall_check_end(struct full_thread *thread,
					       const extent_vector *noted);

/* step.c */
MUST_CHECK struct bkt_error *step_before(struct source_thread *base, const struct run *insn);
MUST_CHECK struct bkt_error *step_after(struct source_thread *base);

/* Whether THREAD's next instruction accesses more than its newest frames and its own variables. */
bool step_may_touch_shared_memory(struct full_thread *thread);

/* Logs how far THREAD has come, if it has stopped at a rep instruction. */
MUST_CHECK struct bkt_error *step_log_repeat(struct full_thread *thread);

/* thread_exit.c */
MUST_CHECK struct bkt_error *thread_exit_prepare(struct full_thread *thread);
MUST_CHECK struct bkt_error *thread_exit_log(struct source *source, pid_t tid);

/* window.c */
void window_configure(struct full *full);

/* Drops what the settings no longer call for. Threads may be running. */
MUST_CHECK struct bkt_error *window_move(struct full *full);

/* A debugger may be about to look at the past, so nothing is dropped until the program runs on. */
void window_hold(struct full *full);

/* checkpoint.c. No thread runs. */

/* Starts the values of an address space. TASK is stopped. */
MUST_CHECK struct bkt_error *checkpoint_take_base(struct full *full, struct task *task);
MUST_CHECK struct bkt_error *checkpoint_take(struct full *full, enum checkpoint_reason reason);

#endif

/*
 * Shared by the files behind live.h.
 *
 * A thread that the user has let run stops often for reasons of our own. The tracer's loop
 * (tracer.c) collects each stop. Handling it (live_stop.c) leaves the thread READY, or with an
 * event for the user. The process's scheduler (live_schedule.c) then picks the ready threads, and
 * live_run.c decides how each goes on.
 */
#ifndef BACKTRAIL_TARGET_LIVE_LIVE_PRIVATE_H
#define BACKTRAIL_TARGET_LIVE_LIVE_PRIVATE_H

#include <assert.h>

#include "src/process/rseq.h"
#include "src/source/source.h"
#include "src/target/live/inherited_stack.h"
#include "src/target/live/live.h"
#include "src/target/live/throttle.h"

enum activity {
	ACTIVITY_IDLE, /* Stopped, until the user resumes it. */
	ACTIVITY_READY,
	ACTIVITY_STARTING, /* Created, and yet to stop for the first time. */
	ACTIVITY_RUNNING,
	ACTIVITY_STEPPING,
	ACTIVITY_ENTERING_SYSCALL,
	ACTIVITY_IN_SYSCALL,
	ACTIVITY_DELIVERING,
	ACTIVITY_SUSPENDED, /* By job control. */
};

/* An instruction in one invocation of its function. */
struct frame_pc {
	bool valid;
	uint64_t pc;
	uint64_t sp;
};

/* The instruction at a thread's PC. */
struct fetched_insn {
	uint64_t address;
	enum isa isa;
	mapping_id mapping;
	struct insn decoded; /* Of size 0 if it cannot be read or decoded. */
	uint8_t code[MAX_INSN_SIZE];
};

struct thread {
	struct live_thread shown;
	struct task *task;
	struct source_thread *recording;
	enum activity activity;
	bool is_attended; /* See struct live. */

	enum resume_mode mode;
	bool stop_requested;
	bool interrupt_sent;
	int signal; /* To be delivered next. */
	bool signal_was_passed;
	siginfo_t siginfo;
	struct throttle throttle;
	struct live_event event; /* Yet to be reported. */

	struct frame_pc skip;        /* A breakpoint here has been reported already. */
	struct frame_pc step_resume; /* A handler runs unseen, until the thread is back here. */
	struct frame_pc interrupted;

	struct frame_pc forked_at; /* Where it began, in a child that has its parent's stack. */
	struct inherited_stack inherited;

	struct fetched_insn insn; /* Being stepped. */
	bool traps_itself;        /* The trap after it is the program's too. */
	struct syscall call;
	bool call_is_logged; /* It is being restarted, or was not stepped from its start. */
	bool has_execed;
	bool watchpoints_changed;

	/* For live_catch.c. */
	bool is_held;           /* It is stopped in the middle of a system call. */
	bool is_in_caught_call; /* Its entry to CAUGHT_CALL has been reported. */
	bool owes_return;       /* From that call, as a fork was reported first. */
	long caught_call;
	struct live *child;         /* That it has forked, until live_take_forked(). */
	pid_t vfork_child;          /* Until it has returned from a vfork that it reported. */
	struct frame_pc stepped_to; /* A step has ended here, but a fork was reported instead. */
};

typedef VECTOR(struct thread *) thread_vector;

struct live_breakpoint {
	uint64_t address;
	unsigned users;
	unsigned internal_users;
	bool in_memory;
	uint8_t saved[MAX_HOST_INSN_SIZE];
};

/* What the threads of a process share, and exec replaces. */
struct address_space {
	struct code_map code;
	struct rseq_sections rseq;
	bool has_run; /* Since the code map was last brought up to date for the user. */

	VECTOR(struct live_breakpoint) breakpoints;
	VECTOR(struct watchpoint) watchpoints;
	unsigned vfork_children; /* They share the memory, which therefore holds no traps. */
	uint64_t loader_hook;    /* Where the source has a breakpoint, or 0. */
};

/* See live_watch_handler(). */
struct watched_handler {
	uint32_t thread_id;
	unsigned depth; /* Of the handlers that have been entered since, and have not returned. */
	uint64_t sp;
};

struct catches {
	bool forks;
	bool vforks;
	bool syscalls; /* Some or all. */
	bool all_syscalls;
};

/* One process of the tracer's. */
struct live {
	struct process process; /* First, so that a task leads to its struct live. */
	struct address_space space;
	struct trace *trace;
	const struct record_settings *settings;

	bool attached;
	bool alive;
	uint64_t passed_signals;
	struct watched_handler handler;

	/*
	 * Both are in the order of ids. The scheduler looks only at the attended threads: all but
	 * those that it has seen to run, and that need nothing from it before they next stop.
	 */
	thread_vector threads;
	thread_vector attended;
	uint32_t last_thread_id;
	uint32_t last_reported_id;
	uint32_t turn_id; /* Where values are recorded: of the thread that last had the turn. */
	VECTOR(struct live_event) endings; /* Events for which no thread stops, in order. */
	struct bkt_error *failure;         /* For the next wait. */

	bool follows_children;
	bool yields_to_tracers;
	bool has_had_children;
	pid_t shares_memory_with; /* Its parent, after vfork and until exec; else 0. */
	bool may_call_ptrace;     /* Its program imports that function, or has a sanitizer. */
	bool watches_for_traceme; /* It stops at each system call, though it is not recorded. */
	bool is_unclaimed; /* Its LIVE_FORK has not been taken, so its own events must wait. */
	bool is_our_child;
	int end_fd; /* A pidfd of a process that we have released, or -1. */

	struct catches catches;
	struct live *held_parent; /* We have left it for this child, but they still share memory. */
	const struct source_info *parent_source;
	bool parent_has_values;

	struct source *source;
	VECTOR(struct source_thread *) unread; /* Of threads that have ended, oldest first. */
	const struct source_info *source_info;
	uint64_t buffer_size;
};

static inline struct live *live_of(struct process *process)
{
	return (struct live *)process;
}

static inline struct thread *thread_of(struct live_thread *shown)
{
	return (struct thread *)shown;
}

/* Where in THREADS the thread ID is, or would be. */
static inline size_t thread_index(const thread_vector *threads, uint32_t id)
{
	return vector_partition(thread, threads, (*thread)->shown.id < id);
}

/* NULL unless values are being recorded. */
static inline const struct value_ops *live_value_ops(const struct live *live)
{
	return live->source ? live->source->ops->values : NULL;
}

static inline const struct value_ops *thread_value_ops(const struct thread *thread)
{
	return thread->recording ? thread->recording->source->ops->values : NULL;
}

static inline bool thread_is_stopped(const struct thread *thread)
{
	return thread->activity == ACTIVITY_IDLE || thread->activity == ACTIVITY_READY;
}

static inline bool thread_is_stepping(const struct thread *thread)
{
	return thread->mode == RESUME_STEP && !thread->step_resume.valid;
}

static inline struct frame_pc thread_frame_pc(struct thread *thread)
{
	return (struct frame_pc){ true, host_pc(thread->task), host_sp(thread->task) };
}

static inline bool thread_is_at(struct thread *thread, struct frame_pc at)
{
	return at.valid && at.pc == host_pc(thread->task) && at.sp == host_sp(thread->task);
}

/* live.c */

/* It has no thread yet. Destroy *RET if it is set, after a failure too. */
MUST_CHECK struct bkt_error *live_create(pid_t pid, struct trace *trace,
					 const struct record_settings *settings, struct live **ret);
MUST_CHECK struct bkt_error *live_add_thread(struct live *live, pid_t tid, struct thread **ret);
void live_remove_thread(struct live *live, struct thread *thread);

/* A signal that we have taken from THREAD and must give back if we leave, or NULL. */
const siginfo_t *thread_owed_signal(const struct thread *thread);

/* tracer.c */
MUST_CHECK struct bkt_error *tracer_add(struct live *live);
void tracer_remove(struct live *live);

/* The process that has a task TID, or NULL. */
struct live *tracer_find(pid_t tid);

/* The next stop of LIVE, or of a child that shares its memory and so may be holding it up. */
struct task *tracer_await_family(struct live *live);

/* Makes the loop call the sources' service() whenever FD is readable. */
MUST_CHECK struct bkt_error *tracer_watch_fd(int fd);
void tracer_forget_fd(int fd);

/* emergency.c: if we crash or an assertion fails, PROCESSES are let go first. */
void emergency_protect(const process_vector *processes);

/* live_schedule.c */
void live_attend(struct live *live, struct thread *thread);
void live_stop_attending(struct live *live, struct thread *thread);
MUST_CHECK struct bkt_error *live_run_ready_threads(struct live *live);
bool live_take_event(struct live *live, struct live_event *ret);

/* Whether some thread is about to stop anyway, so that it pays to block for that. */
bool live_stops_soon(const struct live *live);

/* Stops the threads whose signals have waited long enough. Returns when the next one's have. */
int64_t live_end_slices(struct live *live, int64_t now_ns);

/* Waits for one stop, and handles it. */
MUST_CHECK struct bkt_error *live_await_stop(struct live *live);

/* Brings every thread to a stop. Those that were running are left ready. Threads may end. */
MUST_CHECK struct bkt_error *live_pause(struct live *live);

/* A stopped thread that can make a system call for us, or NULL. */
struct task *live_usable_task(const struct live *live);

/* live_run.c */
void thread_report(struct live *live, struct thread *thread, struct live_event event);
MUST_CHECK struct bkt_error *thread_fetch_insn(struct live *live, struct thread *thread,
					       struct fetched_insn *ret);
struct run fetched_run(const struct fetched_insn *insn);
bool thread_must_step_over_breakpoint(struct live *live, struct thread *thread);
MUST_CHECK struct bkt_error *thread_proceed(struct live *live, struct thread *thread);
MUST_CHECK struct bkt_error *thread_set_step_resume(struct live *live, struct thread *thread,
						    struct frame_pc at);
void thread_clear_step_resume(struct live *live, struct thread *thread);

/* live_exclusive.c. Runs the atomic sequence that starts with THREAD's fetched instruction. */
MUST_CHECK struct bkt_error *thread_run_exclusive(struct live *live, struct thread *thread,
						  bool *ran);

/* live_stop.c and live_family.c */
MUST_CHECK struct bkt_error *live_handle_stop(struct live *live, struct task *task);
void thread_take_signal(struct live *live, struct thread *thread, const siginfo_t *info);
bool thread_rewind_our_trap(struct live *live, struct thread *thread, const siginfo_t *info);
MUST_CHECK struct bkt_error *live_handle_child(struct live *live, struct thread *thread);
MUST_CHECK struct bkt_error *live_handle_exec(struct live *live, struct task *task);
MUST_CHECK struct bkt_error *live_handle_end(struct live *live, struct task *task);

/* live_child.c */

/* PARENT has made process PID, which waits for us: follows it, or lets it go. */
MUST_CHECK struct bkt_error *live_take_child(struct live *live, struct task *parent, pid_t pid);

/* Forgets the events that no thread has stopped for, and lets the children among them go. */
void live_drop_endings(struct live *live);

/* THREAD is about to make CALL. Sets *IS_RELEASED if that made us detach from LIVE itself. */
MUST_CHECK struct bkt_error *live_yield_for_call(struct live *live, const struct syscall *call,
						 bool *is_released);

/* Reports the end of a released process, if the kernel has told of it. */
MUST_CHECK struct bkt_error *live_poll_released(struct live *live);
MUST_CHECK struct bkt_error *live_report_end(struct live *live, int status);

/* live_child.c. Whether running threads must stop at each system call, as one may be ptrace. */
bool live_watches_for_ptrace(const struct live *live);
void live_note_program(struct live *live);

/* live_moment.c */
void live_note_handler_entry(struct live *live, struct thread *thread);
void live_note_handler_return(struct live *live, struct thread *thread);
MUST_CHECK struct bkt_error *live_note_thread_end(struct live *live, struct thread *thread);

/* live_catch.c. Those that return a bool say whether they have dealt with THREAD. */
bool thread_catch_entry(struct live *live, struct thread *thread, long number);
bool thread_catch_return(struct live *live, struct thread *thread);
bool thread_finish_caught_call(struct live *live, struct thread *thread);

/* Whether the process that PARENT has just made is to be reported, with thread_catch_child(). */
bool live_catches_child(const struct live *live, struct task *parent);
MUST_CHECK struct bkt_error *thread_catch_child(struct live *live, struct thread *thread);

/* Whether it must stay held in vfork, though it has been resumed. */
bool thread_awaits_child(const struct thread *thread);

/* A child of vfork is about to lose its parent's memory, or us. */
void live_stop_sharing(struct live *live);

/* address_space.c */
void address_space_reset(struct address_space *space);
void address_space_deinit(struct address_space *space);
struct live_breakpoint *live_find_breakpoint(const struct live *live, uint64_t address);
MUST_CHECK struct bkt_error *live_hold_breakpoint(struct live *live, uint64_t address,
						  bool is_internal);
void live_release_breakpoint(struct live *live, uint64_t address, bool is_internal);
void live_remove_trap(struct live *live, struct live_breakpoint *breakpoint);

/* Whether memory may hold traps of ours. */
bool live_has_traps(const struct live *live);

/* Puts traps in memory, or takes them out, as the source and vfork children now require. */
void live_update_traps(struct live *live);
void live_clean_child(struct live *live, struct process *child);

/* live_record.c. These do nothing if the thread is not being recorded. */
MUST_CHECK struct bkt_error *recording_add_thread(struct live *live, struct thread *thread);
MUST_CHECK struct bkt_error *recording_end_thread(struct live *live, struct thread *thread,
						  int exit_status);
MUST_CHECK struct bkt_error *recording_log_insn(struct thread *thread);
MUST_CHECK struct bkt_error *recording_log_mark(struct live *live, struct thread *thread,
						struct mark mark);

/* THREAD was running freely, and its registers are now as the user would see them. */
MUST_CHECK struct bkt_error *recording_settle(struct thread *thread);

/* At the start of a recording, and in each new program. */
MUST_CHECK struct bkt_error *recording_watch_loader(struct live *live);

/* How many instructions THREAD may run before it must stop at the limit. */
MUST_CHECK struct bkt_error *recording_budget(struct live *live, struct thread *thread,
					      uint64_t *ret);

/* Frees old threads and code when it is time. It may stop all threads, and leaves them ready. */
MUST_CHECK struct bkt_error *recording_limit_memory(struct live *live);

/* Completes the histories and closes the source, with all threads stopped. */
MUST_CHECK struct bkt_error *recording_finish(struct live *live);

/* Likewise, when the process has ended with STATUS. An unwanted trace is decoded no further. */
MUST_CHECK struct bkt_error *recording_end_process(struct live *live, int status);

/* INDEX is a source's. The second only tries it. */
MUST_CHECK struct bkt_error *recording_open_source(struct live *live, size_t index);
bool recording_source_works(struct live *live, size_t index);

/* live_choice.c */

MUST_CHECK struct bkt_error *recording_open_best_source(struct live *live);

/* If hardware is refused, the error names a source that works. */
MUST_CHECK struct bkt_error *recording_open_named_source(struct live *live, size_t index);

#endif

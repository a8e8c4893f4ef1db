/*
 * A live process, recorded or not. Threads run and stop one by one; a stopped thread always has
 * the registers and memory that it would have untraced. One tracer serves all such processes.
 */
#ifndef BACKTRAIL_TARGET_LIVE_LIVE_H
#define BACKTRAIL_TARGET_LIVE_LIVE_H

#include <poll.h>
#include <signal.h>

#include "replay/trace.h"
#include "src/process/launch.h"
#include "src/process/watchpoint.h"
#include "src/source/settings.h"

struct live;

struct live_thread {
	uint32_t id; /* From 1, never reused; also its id in the trace. */
	pid_t tid;
	bool running; /* From live_resume() until its stop is reported. */
};

enum live_event_kind {
	LIVE_NOTHING,       /* The wait ended for another reason. */
	LIVE_STEPPED,       /* One instruction ran, or a signal handler was entered. */
	LIVE_BREAKPOINT,    /* The PC is at a breakpoint. */
	LIVE_WATCHPOINT,    /* At ADDRESS. */
	LIVE_SIGNAL,        /* Signal VALUE is delivered only if given to live_resume(). */
	LIVE_INTERRUPTED,   /* By live_interrupt(). */
	LIVE_LIMIT,         /* Its history reached the limit, and stop_at_limit is on. */
	LIVE_EXEC,          /* At the new program's first instruction. Breakpoints are gone. */
	LIVE_NEW_THREAD,    /* Stopped before its first instruction. */
	LIVE_THREAD_EXIT,   /* The thread is gone. */
	LIVE_FORK,          /* It has a new process, CHILD. No thread has stopped for that. */
	LIVE_FORKED,        /* It has a new process VALUE, and both are stopped. */
	LIVE_VFORKED,       /* The same, but they share memory, and the thread is still in vfork. */
	LIVE_VFORK_DONE,    /* It has returned from that. */
	LIVE_SYSCALL_ENTRY, /* Of system call VALUE. */
	LIVE_SYSCALL_RETURN, /* Of system call VALUE. */
	LIVE_RELEASED,       /* We have detached, so that the program can trace it itself. */
	LIVE_EXITED,         /* The process is gone, with status VALUE. */
	LIVE_KILLED,         /* The process is gone, by signal VALUE. */
};

struct live_event {
	enum live_event_kind kind;
	uint32_t thread_id;
	pid_t tid;
	int value;
	uint64_t address;
	bool core_dumped;
	struct live *child; /* Whoever takes the event owns it, and its trace. */
};

enum resume_mode {
	RESUME_CONTINUE,
	RESUME_STEP, /* One instruction; of a rep instruction, one iteration. */
};

/*
 * Both leave every thread stopped: a launched program at its very first instruction. TRACE gets
 * the process's code and histories, and outlives LIVE. SETTINGS stay the caller's.
 */
MUST_CHECK struct bkt_error *live_launch(const struct launch_options *options, struct trace *trace,
					 const struct record_settings *settings, struct live **ret);
MUST_CHECK struct bkt_error *live_attach(pid_t pid, struct trace *trace,
					 const struct record_settings *settings, struct live **ret);

/* Kills a launched process and detaches from an attached one, if it is still ours. */
void live_destroy(struct live *live);

/* Both complete the histories first. A signal that was reported and not yet resumed is dropped. */
MUST_CHECK struct bkt_error *live_kill(struct live *live);
MUST_CHECK struct bkt_error *live_detach(struct live *live);

pid_t live_pid(const struct live *live);
bool live_is_alive(const struct live *live);
bool live_is_attached(const struct live *live);

/* The threads that exist now, by rising id. Pointers last until a call that waits or stops. */
size_t live_thread_count(const struct live *live);
struct live_thread *live_thread_at(const struct live *live, size_t index);
struct live_thread *live_find_thread(const struct live *live, uint32_t id);

/* Running */

/*
 * Lets a stopped thread run from the next live_wait() on, giving it SIGNAL unless that is 0. A
 * breakpoint at which it was last reported is stepped over; so is any at its PC under RESUME_STEP.
 */
void live_resume(struct live *live, struct live_thread *thread, enum resume_mode mode, int signal);

/* Resumes every thread that is stopped, with no signal. */
void live_continue_all(struct live *live);

/* Steps over a breakpoint at THREAD's present PC too, however it came to be there. */
void live_skip_breakpoint(struct live *live, struct live_thread *thread);

/* The opposite: after live_resume(), makes a thread at a breakpoint report it again. */
void live_unskip_breakpoint(struct live *live, struct live_thread *thread);

/* Asks a running thread to stop. It reports LIVE_INTERRUPTED, or what happened first. */
void live_interrupt(struct live *live, struct live_thread *thread);

/*
 * Stops all threads and reports nothing. A thread that had something to report keeps it until it
 * is resumed. If the process ends meanwhile, live_wait() says so.
 */
MUST_CHECK struct bkt_error *live_stop_all(struct live *live);

/*
 * Serves every process until LIVE has an event, one of FDS is ready, a signal handler of ours has
 * run, or TIMEOUT_MS (at most 100; -1 for that) has passed. Only the thread named in the event is
 * stopped. What goes wrong with a process is an error of the next wait for that one.
 */
MUST_CHECK struct bkt_error *live_wait(struct live *live, struct pollfd *fds, size_t fd_count,
				       int timeout_ms, struct live_event *ret);

/* The same for any process, which *RET names, or is NULL. live_wait() then gives the event. */
MUST_CHECK struct bkt_error *live_wait_for_any(struct pollfd *fds, size_t fd_count,
					       struct live **ret);

/* Whether live_wait() would return at once. */
bool live_has_event(const struct live *live);

/* Children */

/*
 * Whether its new children stay traced, and theirs. A child is stopped before its first
 * instruction, unless it shares its parent's memory: then it runs, until it reports its exec.
 */
void live_follow_children(struct live *live, bool on);

/* Whether we let go of any process that this one, or a child that we follow, wants to trace. */
void live_yield_to_tracers(struct live *live, bool on);

bool live_shares_memory(const struct live *live);
bool live_has_had_children(const struct live *live);

/* For a child, which has its parent's SETTINGS until then. Returns its trace. */
struct trace *live_adopt(struct live *child, const struct record_settings *settings);

/* After LIVE_RELEASED: whether its end may still be reported. If not after all, that event comes
 * again. */
bool live_awaits_end(const struct live *live);

/* Whether it reports LIVE_FORKED and LIVE_VFORKED, and the system calls that it reports. */
void live_catch_forks(struct live *live, bool forks, bool vforks);
MUST_CHECK struct bkt_error *live_catch_syscalls(struct live *live, bool all,
						 const u32_vector *numbers);

/* The child of such an event, or NULL. The caller then owns it, and its trace. */
struct live *live_take_forked(struct live *live);

/* Detaches from the process, and destroys it and its trace. */
void live_let_go(struct live *live);

/* CHILD gets the trace of PARENT, which is not being recorded, and is let go as soon as it can be.
 */
void live_switch_to_child(struct live *parent, struct live *child);

/* Once, when such a child can be recorded and is not: the source that its parent had. Else NULL. */
const struct source_info *live_take_parent_source(struct live *live, bool *has_values);

/* Whether SIGNAL goes to the program without an event. At first none does. */
void live_pass_signal(struct live *live, int signal, bool pass);

/* Whether stop signals suspend the process as they would untraced. At first they do not. */
void live_set_job_control(struct live *live, bool on);

/* If such a signal holds all threads now, stops us too, until either is continued. */
void live_suspend_with(const struct live *live, bool follows_sigstop);

/* Breakpoints are counted: each insertion needs its own removal. Reads never show them. */
MUST_CHECK struct bkt_error *live_insert_breakpoint(struct live *live, uint64_t address);
MUST_CHECK struct bkt_error *live_remove_breakpoint(struct live *live, uint64_t address);

MUST_CHECK struct bkt_error *live_insert_watchpoint(struct live *live, struct watchpoint watch);
MUST_CHECK struct bkt_error *live_remove_watchpoint(struct live *live, struct watchpoint watch);

/* State. Registers are those of a stopped thread. */

uint64_t live_pc(struct live *live, struct live_thread *thread);
enum isa live_isa(struct live *live, struct live_thread *thread);
void live_get_registers(struct live *live, struct live_thread *thread, struct registers *ret);

/* The kernel's register set NOTE_TYPE, such as NT_PRSTATUS or NT_X86_XSTATE. */
MUST_CHECK struct bkt_error *live_get_regset(struct live *live, struct live_thread *thread,
					     unsigned note_type, void *buffer, size_t *size);
MUST_CHECK struct bkt_error *live_set_regset(struct live *live, struct live_thread *thread,
					     unsigned note_type, const void *buffer, size_t size);

/* Of the last signal that the thread reported. It may be changed in place. */
siginfo_t *live_siginfo(struct live *live, struct live_thread *thread);

/* Returns how many bytes could be read. */
size_t live_read_memory(struct live *live, uint64_t address, void *buffer, size_t size);
MUST_CHECK struct bkt_error *live_write_memory(struct live *live, uint64_t address,
					       const void *buffer, size_t size);

/* Brings the trace's space up to date with the process. Cheap if nothing has run since. */
MUST_CHECK struct bkt_error *live_update_space(struct live *live);

/* Recording */

/* SOURCE is a name such as "soft", or NULL for the best that works. Deletes older histories. */
MUST_CHECK struct bkt_error *live_record_start(struct live *live, const char *source);

/* With all threads stopped: ends the values, if they are being recorded, with a checkpoint. */
MUST_CHECK struct bkt_error *live_record_checkpoint(struct live *live);

/* The same for a named source. An error is its bare cause, with no advice on other sources. */
MUST_CHECK struct bkt_error *live_record_try(struct live *live, const char *source);

/* Completes the histories and leaves the process as it would be untraced. They stay in the trace.
 */
MUST_CHECK struct bkt_error *live_record_stop(struct live *live);

/* The same because of CAUSE, which the trace and a gap at the end of each history then name. */
MUST_CHECK struct bkt_error *live_record_abandon(struct live *live, const struct bkt_error *cause);

/* The source in use, or last used; NULL before the first recording and after live_record_stop(). */
const struct source_info *live_record_source(const struct live *live);
uint64_t live_record_buffer_size(const struct live *live);

/* Reads a stopped thread's ring, and keeps its history so far through later overflows. */
MUST_CHECK struct bkt_error *live_record_freeze(struct live *live, struct live_thread *thread);

/* Follows the next signal handler that THREAD enters, in place of any earlier one. */
void live_watch_handler(struct live *live, struct live_thread *thread);

/* The stack pointer with which that handler was entered; 0 once it has returned. */
uint64_t live_handler_stack(const struct live *live);

/* Call after changing the settings. Buffer sizes count from the next recording on. */
MUST_CHECK struct bkt_error *live_record_configure(struct live *live);

/*
 * Reads the ring of a stopped thread, or with NULL of every stopped thread, into its history, and
 * notes its registers and next instruction in the trace. A renumbering goes to the observer. An
 * ended thread's history is already complete.
 */
MUST_CHECK struct bkt_error *live_record_fetch(struct live *live, struct live_thread *thread);

#endif

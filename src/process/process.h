/* A traced process and its threads, which the kernel calls tasks. */
#ifndef BACKTRAIL_PROCESS_PROCESS_H
#define BACKTRAIL_PROCESS_PROCESS_H

#include "replay/base/hash_map.h"
#include "replay/base/vector.h"
#include "src/process/host.h"
#include "src/syscall/seccomp.h"

struct process {
	pid_t pid;
	/* Both stay open: once the program is not dumpable, they could not be opened again. */
	int memory_fd;
	int maps_fd;
	struct hash_map tasks;    /* By thread id. */
	uint64_t syscall_address; /* Of an instruction that we can borrow, or 0. */
	uint64_t stub_address;    /* Of unused bytes that can hold code, found with it, or 0. */
	bool dies_with_us;
	bool is_group_stopped;  /* By the latest news from any thread. The others' may be stale. */
	bool obeys_job_control; /* Stop signals take effect, and are not reported. */
	bool caught_syscalls[SYSCALL_NUMBER_LIMIT]; /* The user wants to stop at these. */
	struct seccomp_filters seccomp;             /* Without those that we run under too. */
	bool has_watched_pages;                     /* A write to one waits for a thread of ours. */
	bool knows_filters; /* All of them: we have seen every call since we last read them. */
};

static inline bool process_catches_syscall(const struct process *process, long number)
{
	return number >= 0 && number < SYSCALL_NUMBER_LIMIT && process->caught_syscalls[number];
}

typedef VECTOR(struct process *) process_vector;

enum stop_kind {
	STOP_NONE,      /* Running. */
	STOP_INTERRUPT, /* We asked for it, now or earlier. */
	STOP_SIGNAL,
	STOP_GROUP, /* Job control. */
	STOP_SYSCALL_ENTRY,
	STOP_SYSCALL_EXIT,
	/* These five are inside a system call. */
	STOP_CLONE,
	STOP_FORK,
	STOP_VFORK,
	STOP_VFORK_DONE,
	STOP_EXEC,
	STOP_EXITING, /* Its registers can still be read. */
	STOP_GONE,
};

/* What single-stepping has changed in a task's signal state, to be put back before it matters. */
struct step_guard {
	bool active;
	bool trap_was_ignored;
	uint64_t own_mask;
	uint64_t mask;
	bool holds_trap; /* A SIGTRAP that the program had blocked. */
};

struct task {
	struct process *process;
	pid_t tid;
	enum stop_kind stop;
	siginfo_t siginfo; /* For STOP_SIGNAL. */
	pid_t other_tid;   /* The child; for STOP_EXEC, the task's former id. */
	int exit_status;   /* As from wait(), for STOP_EXITING and STOP_GONE. */
	bool in_syscall;
	int group_stop_signal;     /* Job control has stopped the process, by this signal; or 0. */
	bool interrupt_is_pending; /* A system-call stop is not the answer to an interrupt. */
	uint64_t held_signals;     /* Blocked by us, and not by the program. */
	bool was_killed;           /* It ended while we worked on it, and has yet to report that. */
	bool ending;               /* Resumed from STOP_EXITING. */
	uint64_t restart_address;  /* Of a call to be repeated, where no register shows that. */
	struct step_guard guard;
	struct user_regs_struct registers;
	bool registers_read;
	bool registers_changed;
	void *owner;
};

enum resume_kind {
	RUN_FREELY,
	RUN_TO_SYSCALL, /* Up to the next entry to, or exit from, a system call. */
};

/* Starts tracing one task. With KILL_WITH_US it dies if we do. Returns 0 or an errno. */
int process_seize(pid_t tid, bool kill_with_us);

/* Turns TASK's seccomp filters off or on again. False if we lack the privilege. */
bool task_suspend_seccomp(struct task *task, bool suspend);

/* Adds the filters that TASK has to those of its process, as unreadable ones if need be. */
MUST_CHECK struct bkt_error *task_read_seccomp_filters(struct task *task);

/* Says why process_seize() failed with ERRNUM, and what would help. */
struct bkt_error *process_explain_refusal(pid_t pid, int errnum);

MUST_CHECK struct bkt_error *process_init(struct process *process, pid_t pid);
void process_deinit(struct process *process);

/* After exec, which brings a new address space. */
MUST_CHECK struct bkt_error *process_reopen_memory(struct process *process);

/* TID is seized, and taken to be running. */
MUST_CHECK struct bkt_error *process_add_task(struct process *process, pid_t tid,
					      struct task **ret);
void process_remove_task(struct task *task);
struct task *process_find_task(const struct process *process, pid_t tid);

/* Whether the kernel has TID among the threads of the process, known to us or not. */
bool process_has_thread(const struct process *process, pid_t tid);

/* The flags of CALL if it is clone or clone3, else 0. */
uint64_t process_clone_flags(const struct process *process, const struct syscall *call);

/* A thread through which /proc shows the process. The first one may have ended before the rest. */
pid_t process_live_tid(const struct process *process);

/* The next task to have stopped, or NULL. */
struct task *process_wait(struct process *process, bool block);
struct task *process_wait_any(const process_vector *processes, bool block);

/* It will run none of its instructions again. */
static inline bool task_is_ending(const struct task *task)
{
	return task->was_killed || task->stop == STOP_EXITING || task->stop == STOP_GONE;
}

/* Asks the kernel whether a task is stopped, for when its wait status may have been lost. */
bool task_probe_stop(struct task *task);

/* Whether a task has been killed since the stop that it has just reported. */
bool task_is_dying(struct task *task);

/* Any thread of ours may read. Returns how many bytes could be read. */
size_t process_read(const struct process *process, uint64_t address, void *buffer, size_t size);

/* Writes to read-only code too. */
MUST_CHECK struct bkt_error *process_write(const struct process *process, uint64_t address,
					   const void *buffer, size_t size);

const struct user_regs_struct *task_registers(struct task *task);

/* Changes reach the task when it is resumed. */
struct user_regs_struct *task_edit_registers(struct task *task);
MUST_CHECK struct bkt_error *task_flush_registers(struct task *task);

MUST_CHECK struct bkt_error *task_get_regset(struct task *task, unsigned note_type, void *buffer,
					     size_t *size);
MUST_CHECK struct bkt_error *task_set_regset(struct task *task, unsigned note_type,
					     const void *buffer, size_t size);

/*
 * A stopped task can be killed at any time. These then do nothing, and its end is the next thing
 * that it reports.
 */
void task_resume(struct task *task, enum resume_kind kind);
void task_interrupt(struct task *task);
void task_listen(struct task *task);

/* Keeps SIGNALS pending, until task_release_signals() or the next delivery. */
void task_hold_signals(struct task *task, uint64_t signals);
void task_release_signals(struct task *task);

/* Lets the task go, with the signal in INFO unless that is NULL. */
void task_detach(struct task *task, const siginfo_t *info);

/* Executes one instruction, not a system call, without disturbing the program's SIGTRAP. */
void task_step(struct task *task);

/* The same with all signals but faults held back, and waits for it. False if the task is ending. */
bool task_step_now(struct task *task);

/* Likewise, but runs on to the next trap or fault. */
bool task_run_now(struct task *task);

/* If the task has stopped for a SIGTRAP that only our stepping let through, keeps it for later. */
bool task_hold_blocked_trap(struct task *task);

/* Takes the task to an interrupt or group stop without executing anything, and waits for it. */
void task_stop_again(struct task *task);

/* Delivers a signal. With STOP_AFTER, the task stops again before it executes anything. */
void task_deliver(struct task *task, const siginfo_t *info, bool stop_after);

bool signal_can_be_fault(int signal);
bool signal_stops_by_default(int signal);

/* Whether an instruction raised the signal. The kernel forces such a one on the task. */
bool signal_is_fault(const siginfo_t *info);

/* Whether the task is stopped with a fault or SIGABRT, which it has yet to be given. */
bool task_is_crashing(const struct task *task);

/* Whether the task has had a fault or a trap that it has yet to report. */
bool task_has_pending_fault(struct task *task);

/* For use within this directory: a bare ptrace request, and a wait for this task alone. */
void task_continue(struct task *task, int request, int signal);
bool task_await(struct task *task);
uint64_t task_signal_mask(struct task *task);
void task_set_signal_mask(struct task *task, uint64_t mask);

static inline uint64_t signal_bit(int signal)
{
	return (uint64_t)1 << (signal - 1);
}

#endif

/*
 * What a live source of trace provides. The target decides when threads run, steps them, and
 * delivers their signals; a source hears of it all, and fills the histories.
 */
#ifndef BACKTRAIL_SOURCE_SOURCE_H
#define BACKTRAIL_SOURCE_SOURCE_H

#include "src/process/code_map.h"
#include "src/process/rseq.h"
#include "src/source/settings.h"

/* The first member of each source's own state. */
struct source {
	const struct source_ops *ops;
	struct process *process;
	struct code_map *code;
	struct rseq_sections *rseq;
	struct trace *trace;
	const struct record_settings *settings;
	uint64_t buffer_size;
	u32_vector decoded;  /* Room for the run ids of one batch of words. */
	int fd;              /* Readable when service() has work, or -1. */
	bool needs_pause;    /* Asks for all threads to be stopped, and paused() to be called. */
	bool has_priorities; /* They say which thread has the turn. */
};

/* The first member of each source's state for a thread. */
struct source_thread {
	struct source *source;
	struct task *task;
	struct trace_thread *record;
	bool caused_fault; /* Set by stopped(): the signal is not the program's. */
	bool is_watched;   /* It has watchpoints, which code of ours must not set off. */
	bool is_frozen;    /* An overflow adds a gap to its history, and does not restart it. */
	unsigned frozen_gaps;
	/* Of the threads that are ready and not starved, that with the highest priority goes on. */
	int64_t priority;
	int64_t starved_until_ns;
};

enum source_plan {
	PLAN_RUN,            /* Let it run. */
	PLAN_RUN_TO_SYSCALL, /* The same, but the target is to step its next system call. */
	PLAN_STEP,           /* Single-step one instruction, and ask again. */
	PLAN_WAIT,           /* Ask again, after any pause that it has asked for. */
};

/* What a source that records values must also hear of. THREAD is stopped. */
struct value_ops {
	/* One thread runs at a time. If it is not THREAD's turn, service() runs when it may be. */
	struct bkt_error *(*may_proceed)(struct source_thread *thread, bool *ret);
	/* Around a single step of anything but a system call, whether or not INSN then runs. */
	struct bkt_error *(*before_step)(struct source_thread *thread, const struct run *insn);
	struct bkt_error *(*after_step)(struct source_thread *thread);
	/* At the entry to a call that the target steps. It may be one that is restarted. */
	struct bkt_error *(*entered_syscall)(struct source_thread *thread, bool is_restarted);
	struct bkt_error *(*before_signal)(struct source_thread *thread, const siginfo_t *info);
	/* We have changed them. */
	struct bkt_error *(*registers_changed)(struct source_thread *thread);
	/* A thread that has been removed is on its way out of the kernel. */
	struct bkt_error *(*thread_exited)(struct source *source, pid_t tid);
	/* All threads are stopped, for both. The first checkpoint starts the values. */
	struct bkt_error *(*all_stopped)(struct source *source);
	struct bkt_error *(*checkpoint)(struct source *source);
};

/* Functions marked optional may be NULL. A TASK or THREAD is stopped unless it says otherwise. */
struct source_ops {
	struct source_info info;
	size_t source_size; /* The structures come zeroed, with their first member filled in. */
	size_t thread_size;
	const struct pmu *pmu;          /* The trace hardware that it uses, or NULL. */
	const struct value_ops *values; /* NULL unless it records values. */

	/* All threads are stopped. An error says why the source cannot be used. Optional. */
	struct bkt_error *(*open)(struct source *source, struct task *task);
	/* After its threads are removed. TASK is NULL if the process is gone. Optional. */
	void (*close)(struct source *source, struct task *task);

	struct bkt_error *(*add_thread)(struct source_thread *thread);
	void (*remove_thread)(struct source_thread *thread);

	/* A new thread has stopped for the first time: makes its registers native. Optional. */
	void (*started)(struct source *source, struct task *task);
	/* THREAD is at the start of a signal handler, whose return may go unseen. Optional. */
	void (*entered_handler)(struct source_thread *thread);

	/* THREAD is to run, for no more than BUDGET instructions if the source can count them. */
	struct bkt_error *(*plan)(struct source_thread *thread, uint64_t budget,
				  enum source_plan *ret);
	/* After PLAN_RUN: makes the registers native. Optional. */
	struct bkt_error *(*stopped)(struct source_thread *thread);

	/* After stopped(), once the PC is wound back over any trap of ours. Optional. */
	struct bkt_error *(*settled)(struct source_thread *thread);

	/* The target has single-stepped INSN, a run of one instruction. Optional. */
	struct bkt_error *(*stepped)(struct source_thread *thread, const struct run *insn);
	/* Around a system call that the target steps. Before, it may set needs_pause. Optional. */
	struct bkt_error *(*before_syscall)(struct source_thread *thread,
					    const struct syscall *call);
	struct bkt_error *(*after_syscall)(struct source_thread *thread,
					   const struct syscall *call);

	/* Logs MARK after all that has run. */
	struct bkt_error *(*mark)(struct source_thread *thread, const struct mark *mark);
	/* Appends what is new to the history, or restarts that after an overflow. */
	struct bkt_error *(*read)(struct source_thread *thread);
	/* THREAD has ended. Whether read() may be put off, and called without a task. Optional. */
	bool (*put_off_reading)(struct source_thread *thread);

	/*
	 * If there is such a function, memory holds no traps: the source stops a running thread at
	 * a breakpoint by itself.
	 */
	struct bkt_error *(*breakpoint)(struct source *source, uint64_t address, bool set);
	/* The process's caught_syscalls have changed: the target must step those. Optional. */
	void (*catch_syscalls)(struct source *source);
	/* We have written to the process. Optional. */
	void (*memory_changed)(struct source *source, uint64_t address, uint64_t size);
	/* The address space is new, and one thread is left, inside execve. Optional. */
	struct bkt_error *(*exec)(struct source *source);

	/* Threads may be running. Optional. */
	struct bkt_error *(*service)(struct source *source);
	/* See needs_pause. TASK is NULL if no thread can make a system call. Optional. */
	struct bkt_error *(*paused)(struct source *source, struct task *task);
	/* From a signal handler: we have crashed, and the process runs on without us. Optional. */
	void (*abandon)(struct source *source);
};

const struct source_ops *source_ops_at(size_t index);

/* The source that records values; NULL on a host that has none. */
const struct source_ops *source_for_values(void);

/* THREAD's ring has overflowed. Unless its history is frozen, starts it afresh, and says so. */
MUST_CHECK struct bkt_error *source_note_overflow(struct source_thread *thread);

/* A frozen history is bounded. If THREAD's is filling up, the next overflow restarts it. */
void source_make_room_to_freeze(struct source_thread *thread);

/* Whether the settings forbid losing any trace. */
bool source_must_keep_all(const struct source *source);

extern const struct source_ops bts_source;
extern const struct source_ops etm_source;
extern const struct source_ops full_source; /* `soft`, with values. It is not in the table. */
extern const struct source_ops pt_source;
extern const struct source_ops soft_source;
extern const struct source_ops step_source;

#endif

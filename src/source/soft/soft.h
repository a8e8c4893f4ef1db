/* The `soft` source's state, shared by soft.c and soft_thread.c. */
#ifndef BACKTRAIL_SOURCE_SOFT_SOFT_H
#define BACKTRAIL_SOURCE_SOFT_SOFT_H

#include "src/source/software_ring.h"
#include "src/translate/exit_runs.h"

enum ring_share {
	RING_UNDECIDED, /* The thread has yet to show that it is busy. */
	RING_WHOLE,
	RING_SMALL,
	RING_LARGE, /* Its context has room for more than the buffer size. */
};

/* Of a handler that has yet to run in the cache. */
struct signal_frame {
	uint64_t address;               /* Of its context, or 0 if there is no such handler. */
	uint8_t start[FRAME_REGISTERS]; /* As the kernel wrote it. */
};

struct soft_thread {
	struct source_thread base;
	struct software_ring ring;
	struct thread_context *context; /* Until it has one, the ring is our own memory. */
	enum ring_share ring_share;
	uint64_t step_at; /* An instruction that it must run in place next, or 0. */
	struct signal_frame frame;
	bool is_stepped;   /* It could not be given a context. */
	bool is_confining; /* It makes a call that would rule out translation, if it succeeded. */
	bool has_announced_filter; /* The filter of its next call is among those of the process. */
	VECTOR(struct earlier_program *) earlier; /* What it ran before its ring's words. */
};

struct soft {
	struct source base;
	struct translator translator;
	struct exit_runs exit_runs;
	VECTOR(struct soft_thread *) threads;
	/* Reads a running THREAD's ring up to POSITION. */
	struct bkt_error *(*read_running)(struct soft_thread *thread, uint64_t position);

	uint64_t origin;       /* Where translation began, in that module's own addresses. */
	uint64_t thread_start; /* Follows the first call that started a thread; or 0. */

	bool must_uninstall;  /* At the pause. Otherwise the cache is only flushed. */
	bool has_given_up;    /* Everything is stepped, until the next exec. */
	unsigned confining;   /* How many threads are. Meanwhile everything is stepped too. */
	unsigned whole_rings; /* How many threads have one. */
	unsigned announced;   /* A bit for each step reason. */
};

static inline struct soft *soft_of(struct source *source)
{
	return (struct soft *)source;
}

static inline struct soft_thread *soft_thread_of(struct source_thread *thread)
{
	return (struct soft_thread *)thread;
}

/* soft.c */
MUST_CHECK struct bkt_error *soft_stepped(struct source_thread *thread, const struct run *insn);
MUST_CHECK struct bkt_error *soft_read(struct source_thread *thread);
void soft_catch_syscalls(struct source *source);
MUST_CHECK struct bkt_error *soft_breakpoint(struct source *source, uint64_t address, bool set);

/* Makes the translator ready to run TASK's next instruction. An error says why it cannot be. */
MUST_CHECK struct bkt_error *soft_install(struct soft *soft, struct task *task);

/* Says that CAUSE, which it takes over, leaves only single-stepping. Fails if that is unwanted. */
MUST_CHECK struct bkt_error *soft_fall_back(struct soft *soft, struct bkt_error *cause);

/* Stops every thread at the next pause, and takes our memory out of the program. */
void soft_request_uninstall(struct soft *soft);

/* soft_mappings.c */

/* Stands for the program, and for the place where its recording began. */
uint64_t soft_program_key(const struct soft *soft);

MUST_CHECK struct bkt_error *soft_refresh_space(struct soft *soft);

/* After CALL, which has returned RESULT. */
MUST_CHECK struct bkt_error *soft_follow_call(struct soft *soft, const struct syscall *call,
					      long result);

/* For a call that THREAD is to report: while it waits in the cache, and once it has stopped. */
MUST_CHECK struct bkt_error *soft_take_report(struct soft_thread *thread);
MUST_CHECK struct bkt_error *soft_settle_report(struct soft_thread *thread);

/* soft_watch.c */

/* Writable code is watched from when that is allowed, unless it is then ruled out. */
void soft_allow_watch(struct soft *soft);
void soft_rule_out_watch(struct soft *soft);
void soft_stop_watching(struct soft *soft);
bool soft_may_begin_watch(const struct soft *soft);

/* Rules it out if the stack is executable. */
void soft_check_stack(struct soft *soft);

/* Before TASK enters the cache: begins or ceases to watch. */
void soft_update_watch(struct soft *soft, struct task *task);

/* soft_sandbox.c: around a call that sets up EFFECT's sandbox. */
MUST_CHECK struct bkt_error *soft_before_sandbox(struct soft_thread *thread,
						 const struct syscall_effect *effect);
MUST_CHECK struct bkt_error *soft_after_sandbox(struct soft_thread *thread,
						const struct syscall_effect *effect);

/* soft_address_limit.c: if our memory made the call fail, gives that up and has it repeated. */
MUST_CHECK struct bkt_error *soft_after_failed_mapping(struct soft_thread *thread,
						       const struct syscall_effect *effect);

/* soft_runtime_calls.c */
void soft_note_clone(struct soft_thread *thread, const struct syscall *call);
void soft_started(struct source *source, struct task *task);
void soft_entered_handler(struct source_thread *base);

/* Before THREAD enters the cache. */
MUST_CHECK struct bkt_error *soft_allow_runtime_calls(struct soft_thread *thread);

/* soft_earlier.c */

/* Whether the recording may be thrown away, so that decoding is put off for as long as can be. */
bool soft_decodes_lazily(const struct source *source);

/* After an exec: keeps the old program's trace undecoded, if that is worth while. */
MUST_CHECK struct bkt_error *soft_set_program_aside(struct soft *soft);
MUST_CHECK struct bkt_error *soft_read_earlier(struct source_thread *base);
void soft_forget_earlier(struct soft_thread *thread);

/* soft_thread.c */
MUST_CHECK struct bkt_error *soft_add_thread(struct source_thread *base);
void soft_remove_thread(struct source_thread *base);
bool soft_put_off_reading(struct source_thread *base);
MUST_CHECK struct bkt_error *soft_plan(struct source_thread *base, uint64_t budget,
				       enum source_plan *ret);
MUST_CHECK struct bkt_error *soft_stopped(struct source_thread *base);

/* The size of a whole ring. */
size_t soft_ring_words(const struct source *source);

void soft_thread_set_confining(struct soft_thread *thread, bool is_confining);

/* Gives THREAD a context, unless it has one or is to be single-stepped anyway. */
MUST_CHECK struct bkt_error *soft_thread_take_context(struct soft_thread *thread);

/* Whether TASK is in a mode that our own code would trip over. */
bool soft_is_in_odd_mode(struct task *task);

/* Lets go of THREAD's context, whose ring has nothing unread. */
MUST_CHECK struct bkt_error *soft_thread_use_own_ring(struct soft_thread *thread);

/* Reads THREAD's ring, and lets go of its context. */
MUST_CHECK struct bkt_error *soft_thread_leave_context(struct soft_thread *thread);

/* Reads what a running thread has completed, and lets it go on if it waits for room. */
MUST_CHECK struct bkt_error *soft_thread_service(struct soft_thread *thread);

#endif

/*
 * Finds out what a traced thread executes. Where the debugger lets it run, it is single-stepped
 * instead, and waitpid() hides those stops.
 */
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/simulation/preload.h"
#include "testsuite/simulation/processor.h"

enum {
	PEEKED_SIGNALS = 8,
	MAX_THREADS = 1024,
	SYSCALL_STOP = SIGTRAP | 0x80,
	EVENT_SHIFT = 16,
	FIRST_RESTART_ERRNO = 512,
	LAST_RESTART_ERRNO = 516,
};

enum activity {
	STOPPED,
	STEPPING,
	ENTERING_SYSCALL,
	IN_SYSCALL,
	HALTING,
};

struct thread {
	pid_t tid;
	enum activity activity;
	enum __ptrace_request request; /* The debugger's. */
	bool is_interrupted;
	bool has_watchpoints;
	struct sim_insn insn;
	unsigned long executed;
};

static struct thread threads[MAX_THREADS];
static size_t thread_count;

static struct thread *thread_of(pid_t tid)
{
	for (size_t i = 0; i < thread_count; i++) {
		if (threads[i].tid == tid)
			return &threads[i];
	}
	if (thread_count == MAX_THREADS)
		abort();
	threads[thread_count] = (struct thread){ .tid = tid };
	return &threads[thread_count++];
}

static struct user_regs_struct registers_of(const struct thread *thread)
{
	struct user_regs_struct registers = { 0 };
	struct iovec set = { &registers, sizeof(registers) };

	REAL(ptrace)(PTRACE_GETREGSET, thread->tid, (uintptr_t)NT_PRSTATUS, &set);
	return registers;
}

static uint64_t pc_of(const struct thread *thread)
{
	struct user_regs_struct registers = registers_of(thread);

	return sim_pc(&registers);
}

static long go(struct thread *thread, enum activity activity, enum __ptrace_request request,
	       uintptr_t signal)
{
	thread->activity = activity;
	return REAL(ptrace)(request, thread->tid, NULL, signal);
}

static long advance(struct thread *thread, uint64_t pc, uintptr_t signal)
{
	long code[SIM_CODE_SIZE / sizeof(long)];

	for (size_t i = 0; i < sizeof(code) / sizeof(*code); i++)
		code[i] = REAL(ptrace)(PTRACE_PEEKTEXT, thread->tid, pc + i * sizeof(long), NULL);
	thread->insn = sim_classify(pc, (const uint8_t *)code);
	if (thread->insn.kind == SIM_SYSCALL && thread->request != PTRACE_SINGLESTEP)
		return go(thread, ENTERING_SYSCALL, PTRACE_SYSCALL, signal);
	return go(thread, STEPPING, PTRACE_SINGLESTEP, signal);
}

/* Any stop consumes a PTRACE_INTERRUPT, even a stop that we hide, so it is sent again. */
static void go_on(struct thread *thread, uint64_t pc)
{
	if (!thread->is_interrupted) {
		advance(thread, pc, 0);
		return;
	}
	REAL(ptrace)(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	go(thread, HALTING, PTRACE_CONT, 0);
}

static long resume(struct thread *thread, enum __ptrace_request request, uintptr_t signal)
{
	thread->request = request;
	if (!sim_follows(thread->tid))
		return go(thread, STOPPED, request, signal);
	if (thread->activity == IN_SYSCALL)
		return go(thread, IN_SYSCALL, PTRACE_SYSCALL, signal);
	return advance(thread, pc_of(thread), signal);
}

EXPORTED long ptrace(enum __ptrace_request request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	pid_t tid = va_arg(arguments, pid_t);
	void *address = va_arg(arguments, void *);
	void *data = va_arg(arguments, void *);
	va_end(arguments);

	if (request == PTRACE_CONT || request == PTRACE_SYSCALL || request == PTRACE_SINGLESTEP) {
		long result = resume(thread_of(tid), request, (unsigned)(uintptr_t)data);

		if (!result)
			errno = 0;
		return result;
	}
	if (request == PTRACE_POKEUSER)
		thread_of(tid)->has_watchpoints = true;
	if (request == PTRACE_INTERRUPT) {
		thread_of(tid)->is_interrupted = true;
		/*
		 * Its stop would be reported before the trap of a step that has already been made.
		 */
		if (thread_of(tid)->activity == STEPPING)
			return 0;
	}
	return REAL(ptrace)(request, tid, address, data);
}

static void schedule_out(const struct thread *thread)
{
	sim_schedule_out(thread->tid, thread->executed / sim_pace.slice);
}

static bool is_step_trap(const struct thread *thread, int status)
{
	siginfo_t info;

	if (status != W_STOPCODE(SIGTRAP) ||
	    REAL(ptrace)(PTRACE_GETSIGINFO, thread->tid, NULL, &info) < 0)
		return false;
	return info.si_code == TRAP_TRACE || thread->insn.kind == SIM_SYSCALL;
}

/* A group stop is reported before the trap of a step that has already been made. */
static bool has_overtaken_trap(const struct thread *thread, int status)
{
	struct __ptrace_peeksiginfo_args first = { .nr = PEEKED_SIGNALS };
	siginfo_t pending[PEEKED_SIGNALS];

	if (status >> EVENT_SHIFT != PTRACE_EVENT_STOP || thread->request == PTRACE_SINGLESTEP)
		return false;
	for (long i = REAL(ptrace)(PTRACE_PEEKSIGINFO, thread->tid, &first, pending); i-- > 0;) {
		if (pending[i].si_signo == SIGTRAP && pending[i].si_code > 0)
			return true;
	}
	return false;
}

/* Whether the thread has been killed since it stopped. Its exit stop is still to be reported. */
static bool has_left_stop(const struct thread *thread)
{
	siginfo_t info;

	return REAL(ptrace)(PTRACE_GETSIGINFO, thread->tid, NULL, &info) < 0 ||
	       info.si_code == (SIGTRAP | PTRACE_EVENT_EXIT << CHAR_BIT);
}

/*
 * A thread can be killed between making a step, or entering a system call, and reporting that. If
 * it was killed before we could read its registers, the instruction has no address, and has not
 * run.
 */
static void finish_last_step(const struct thread *thread, uint64_t pc)
{
	const struct sim_insn *insn = &thread->insn;
	bool has_run = insn->address && pc && pc != insn->address;

	if (has_run)
		sim_execute(thread->tid, insn, pc);
	if (has_run && insn->kind == SIM_SYSCALL)
		return;
	if (pc || insn->address)
		sim_interrupt(thread->tid, pc ?: insn->address);
}

static bool hide_step(struct thread *thread, int status)
{
	const struct sim_insn *insn = &thread->insn;

	/* The trap is taken first, and the interrupt after it shows the group stop again. */
	if (has_overtaken_trap(thread, status)) {
		thread->is_interrupted = true;
		go(thread, STEPPING, PTRACE_SINGLESTEP, 0);
		return true;
	}

	bool is_trap = is_step_trap(thread, status);
	uint64_t pc = pc_of(thread);
	if ((!is_trap || !pc) && status == W_STOPCODE(SIGTRAP) && has_left_stop(thread))
		return true;
	if (!is_trap) {
		sim_interrupt(thread->tid, insn->address);
		return false;
	}

	/* A string instruction stays where it is until its last turn. */
	if (pc != insn->address || insn->kind != SIM_PLAIN)
		sim_execute(thread->tid, insn, pc);

	bool is_seen = thread->request == PTRACE_SINGLESTEP ||
		       (thread->has_watchpoints && sim_hit_watchpoint(thread->tid));
	bool slice_ends = ++thread->executed % sim_pace.slice == 0;
	if (is_seen || slice_ends || thread->is_interrupted)
		sim_interrupt(thread->tid, pc);
	if (slice_ends)
		schedule_out(thread);
	if (!is_seen)
		go_on(thread, pc);
	return !is_seen;
}

static bool hide_entry(struct thread *thread, int status)
{
	if (status != W_STOPCODE(SYSCALL_STOP)) {
		sim_interrupt(thread->tid, thread->insn.address);
		return false;
	}
	sim_execute(thread->tid, &thread->insn, 0);
	if (thread->request == PTRACE_SYSCALL)
		return false;

	/* It may sleep, and so let another thread have the sink. */
	schedule_out(thread);
	if (thread->is_interrupted)
		REAL(ptrace)(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	go(thread, IN_SYSCALL, PTRACE_SYSCALL, 0);
	return true;
}

static void hide_exit(struct thread *thread)
{
	struct user_regs_struct registers = registers_of(thread);
	long error = -sim_syscall_result(&registers);
	bool restarts = error >= FIRST_RESTART_ERRNO && error <= LAST_RESTART_ERRNO;

	go_on(thread, restarts ? thread->insn.address : sim_pc(&registers));
}

static bool hide(struct thread *thread, int status)
{
	bool is_stop = WIFSTOPPED(status);

	/* A step that we asked for just after the kill may have taken it past its exit stop. */
	if ((!is_stop || status >> EVENT_SHIFT == PTRACE_EVENT_EXIT) &&
	    (thread->activity == STEPPING || thread->activity == ENTERING_SYSCALL)) {
		finish_last_step(thread, is_stop ? pc_of(thread) : 0);
		thread->activity = STOPPED;
	}
	if (is_stop && thread->activity == STEPPING && hide_step(thread, status))
		return true;
	if (is_stop && thread->activity == ENTERING_SYSCALL && hide_entry(thread, status))
		return true;

	bool is_call_stop = status == W_STOPCODE(SYSCALL_STOP);
	bool is_entry = is_call_stop && thread->activity == ENTERING_SYSCALL;
	if (thread->activity == IN_SYSCALL && is_call_stop && thread->request != PTRACE_SYSCALL) {
		hide_exit(thread);
		return true;
	}

	/* Such as that of a clone, which comes in the middle of the call. */
	bool is_event =
		is_stop && status >> EVENT_SHIFT && status >> EVENT_SHIFT != PTRACE_EVENT_STOP;
	if (is_entry)
		thread->activity = IN_SYSCALL;
	else if (thread->activity != IN_SYSCALL || !is_event)
		thread->activity = STOPPED;
	thread->is_interrupted = false;
	if (sim_pace.flushes_early || !is_stop)
		schedule_out(thread);
	if (!is_stop)
		*thread = threads[--thread_count];
	return false;
}

EXPORTED pid_t waitpid(pid_t pid, int *status_out, int options)
{
	int status = 0;
	int now = options;

	for (unsigned long hidden = 1;; hidden++) {
		pid_t tid = REAL(waitpid)(pid, &status, now);

		if (tid <= 0 || !hide(thread_of(tid), status)) {
			if (status_out && tid > 0)
				*status_out = status;
			return tid;
		}
		if (options & WNOHANG && hidden >= sim_pace.burst) {
			kill(getpid(), SIGCHLD);
			return 0;
		}
		/* A step is sure to end. */
		now = thread_of(tid)->activity == STEPPING ? options & ~WNOHANG : options;
	}
}

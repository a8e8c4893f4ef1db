/*
 * Resuming, stepping and signalling a task. The kernel forces a step's SIGTRAP on the task: were
 * it blocked or ignored, it would be unblocked and lose its handler. A guard prevents that.
 */
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "src/process/inject.h"
#include "src/process/process.h"
#include "src/process/procfs.h"

enum {
	PEEKED_SIGNALS = 32,
	FIRST_QUEUED_SIGNAL = 32,
	UNUSED_SIGNAL = SIGSTKFLT,
};

struct kernel_sigaction {
	uint64_t handler;
	uint64_t flags;
	uint64_t restorer;
	uint64_t mask;
};

static uint64_t fault_signals(void)
{
	return signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |
	       signal_bit(SIGTRAP) | signal_bit(SIGSYS);
}

bool signal_can_be_fault(int signal)
{
	return fault_signals() & signal_bit(signal);
}

bool signal_is_fault(const siginfo_t *info)
{
	return info->si_code > SI_USER && signal_can_be_fault(info->si_signo);
}

bool task_is_crashing(const struct task *task)
{
	int signal = task->siginfo.si_signo;

	return task->stop == STOP_SIGNAL && signal != SIGTRAP &&
	       (signal == SIGABRT || signal_is_fault(&task->siginfo));
}

bool signal_stops_by_default(int signal)
{
	return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

uint64_t task_signal_mask(struct task *task)
{
	uint64_t mask = 0;

	ptrace(PTRACE_GETSIGMASK, task->tid, sizeof(mask), &mask);
	return mask;
}

void task_set_signal_mask(struct task *task, uint64_t mask)
{
	ptrace(PTRACE_SETSIGMASK, task->tid, sizeof(mask), &mask);
}

static void send_signal(struct task *task, int signal)
{
	syscall(SYS_tgkill, task->process->pid, task->tid, signal);
}

static struct bkt_error *ignore_trap_using(struct task *task, uint64_t scratch)
{
	struct kernel_sigaction action;
	struct syscall get = { SYS_rt_sigaction, { SIGTRAP, 0, scratch, sizeof(action.mask) } };
	struct syscall set = { SYS_rt_sigaction, { SIGTRAP, scratch, 0, sizeof(action.mask) } };

	action.handler = (uintptr_t)SIG_IGN;
	TRY(inject_syscall(task, &get, NULL));
	TRY(process_write(task->process, scratch, &action.handler, sizeof(action.handler)));
	return inject_syscall(task, &set, NULL);
}

static void ignore_trap_again(struct task *task)
{
	struct scratch scratch;

	scratch_borrow(&scratch, task);
	error_free(ignore_trap_using(task, scratch.address));
	scratch_return(&scratch, task);
}

static void guard_step(struct task *task, uint64_t also_blocked)
{
	struct step_guard *guard = &task->guard;

	if (!guard->active) {
		uint64_t ignored = procfs_status_number(task->tid, "SigIgn", HEXADECIMAL);

		guard->active = true;
		guard->trap_was_ignored = ignored & signal_bit(SIGTRAP);
		guard->own_mask = task_signal_mask(task);
		guard->mask = guard->own_mask;
	}

	uint64_t mask = (guard->own_mask | also_blocked) & ~signal_bit(SIGTRAP);
	if (mask != guard->mask)
		task_set_signal_mask(task, mask);
	guard->mask = mask;
}

static void drop_guard(struct task *task)
{
	struct step_guard guard = task->guard;

	if (!guard.active || task->stop == STOP_EXITING)
		return;
	task->guard = (struct step_guard){ 0 };
	if (guard.trap_was_ignored)
		ignore_trap_again(task);
	if (guard.mask != guard.own_mask)
		task_set_signal_mask(task, guard.own_mask);
	if (guard.holds_trap)
		send_signal(task, SIGTRAP);
}

/* The mask as it would be were the task not being stepped. */
static uint64_t unguarded_mask(struct task *task)
{
	return task->guard.active ? task->guard.own_mask : task_signal_mask(task);
}

static void set_unguarded_mask(struct task *task, uint64_t mask)
{
	if (task->guard.active)
		task->guard.own_mask = mask;
	else
		task_set_signal_mask(task, mask);
}

void task_hold_signals(struct task *task, uint64_t signals)
{
	if (!(signals & ~task->held_signals))
		return;

	uint64_t mask = unguarded_mask(task);
	task->held_signals |= signals & ~mask;
	if (signals & ~mask)
		set_unguarded_mask(task, mask | signals);
}

void task_release_signals(struct task *task)
{
	if (task->held_signals)
		set_unguarded_mask(task, unguarded_mask(task) & ~task->held_signals);
	task->held_signals = 0;
}

void task_resume(struct task *task, enum resume_kind kind)
{
	drop_guard(task);
	task_continue(task, kind == RUN_FREELY ? PTRACE_CONT : PTRACE_SYSCALL, 0);
}

void task_listen(struct task *task)
{
	task_continue(task, PTRACE_LISTEN, 0);
}

void task_step(struct task *task)
{
	guard_step(task, 0);
	task_continue(task, PTRACE_SINGLESTEP, 0);
}

bool task_hold_blocked_trap(struct task *task)
{
	bool was_sent = task->siginfo.si_signo == SIGTRAP && task->siginfo.si_code <= SI_USER;

	if (!was_sent || !task->guard.active || !(task->guard.own_mask & signal_bit(SIGTRAP)))
		return false;
	task->guard.holds_trap = true;
	return true;
}

/* A fault resets the handler of a blocked signal, so we block one only after it has been sent. */
static bool continue_undisturbed(struct task *task, int request)
{
	uint64_t put_off = 0;

	for (int requeued = 0;;) {
		guard_step(task, ~fault_signals() | put_off);
		task_continue(task, request, requeued);
		requeued = 0;
		if (!task_await(task))
			return false;
		if (task->stop != STOP_SIGNAL)
			continue;
		if (signal_is_fault(&task->siginfo))
			break;

		int signal = task->siginfo.si_signo;
		put_off |= signal_bit(signal);
		if (signal != SIGTRAP && signal != SIGSTOP)
			requeued = signal;
	}
	task->guard.holds_trap |= (put_off & signal_bit(SIGTRAP)) != 0;
	if (put_off & signal_bit(SIGSTOP))
		send_signal(task, SIGSTOP);
	return true;
}

bool task_step_now(struct task *task)
{
	return continue_undisturbed(task, PTRACE_SINGLESTEP) && host_is_step_trap(&task->siginfo);
}

bool task_run_now(struct task *task)
{
	return continue_undisturbed(task, PTRACE_CONT);
}

void task_stop_again(struct task *task)
{
	task_interrupt(task);
	task_continue(task, PTRACE_CONT, 0);
	task_await(task);
}

/* Only from a signal stop does the kernel take a signal from us, with its details. */
static void enter_signal_stop(struct task *task, int signal)
{
	uint64_t mask = task_signal_mask(task);
	/*
	 * Another queued signal of the same number would be taken in place of ours, and merely
	 * sending a job-control signal cancels its opposite.
	 */
	bool needs_other = signal >= FIRST_QUEUED_SIGNAL || signal == SIGCONT ||
			   signal_stops_by_default(signal);
	int carrier = needs_other ? UNUSED_SIGNAL : signal;

	task_set_signal_mask(task, ~signal_bit(carrier));
	send_signal(task, carrier);
	do
		task_continue(task, PTRACE_CONT, 0);
	while (task_await(task) && task->stop != STOP_SIGNAL);
	task_set_signal_mask(task, mask);
}

static void prepare_delivery(struct task *task, const siginfo_t *info)
{
	task_release_signals(task);
	/* A fault gets through a mask. Were it blocked again, it would come back without end. */
	if (signal_is_fault(info)) {
		task->guard.own_mask &= ~signal_bit(info->si_signo);
		task->guard.trap_was_ignored &= info->si_signo != SIGTRAP;
	}
	drop_guard(task);
	if (task->stop != STOP_SIGNAL)
		enter_signal_stop(task, info->si_signo);
	ptrace(PTRACE_SETSIGINFO, task->tid, 0, info);
}

void task_deliver(struct task *task, const siginfo_t *info, bool stop_after)
{
	siginfo_t copy = *info;

	prepare_delivery(task, &copy);
	if (stop_after)
		task_interrupt(task);
	task_continue(task, PTRACE_CONT, copy.si_signo);
}

void task_detach(struct task *task, const siginfo_t *info)
{
	if (info)
		prepare_delivery(task, info);
	task_release_signals(task);
	drop_guard(task);
	task_continue(task, PTRACE_DETACH, info ? info->si_signo : 0);
}

bool task_has_pending_fault(struct task *task)
{
	struct __ptrace_peeksiginfo_args range = { .nr = PEEKED_SIGNALS };
	siginfo_t pending[PEEKED_SIGNALS];
	long count = ptrace(PTRACE_PEEKSIGINFO, task->tid, &range, pending);

	for (long i = 0; i < count; i++) {
		if (signal_is_fault(&pending[i]) &&
		    !(task_signal_mask(task) & signal_bit(pending[i].si_signo)))
			return true;
	}
	return false;
}

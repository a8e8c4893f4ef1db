/* Handles each kind of ptrace stop, and leaves the thread ready or with an event. */
#include "src/target/live/live_private.h"

static void finish_step(struct live *live, struct thread *thread)
{
	if (thread_is_stepping(thread))
		thread_report(live, thread, (struct live_event){ LIVE_STEPPED });
}

void thread_take_signal(struct live *live, struct thread *thread, const siginfo_t *info)
{
	thread->siginfo = *info;
	if (live->passed_signals & signal_bit(info->si_signo)) {
		thread->signal = info->si_signo;
		thread->signal_was_passed = true;
		return;
	}
	thread_report(live, thread, (struct live_event){ LIVE_SIGNAL, .value = info->si_signo });
}

static bool take_watchpoint(struct live *live, struct thread *thread, const siginfo_t *info)
{
	uint64_t address;

	if (info->si_code != TRAP_HWBKPT && !live->space.watchpoints.count)
		return false;
	if (!host_watchpoint_hit(thread->task, info, &address))
		return false;
	thread_report(live, thread, (struct live_event){ LIVE_WATCHPOINT, .address = address });
	return true;
}

/* The breakpoint may have been removed since: any trap that the program does not hold is ours. */
bool thread_rewind_our_trap(struct live *live, struct thread *thread, const siginfo_t *info)
{
	uint8_t code[MAX_HOST_INSN_SIZE];
	uint64_t address;

	if (!host_trap_address(thread->task, info, &address) ||
	    live_read_memory(live, address, code, host.trap.size) != host.trap.size)
		return false;

	const struct live_breakpoint *breakpoint = live_find_breakpoint(live, address);
	if (host_is_own_trap(code) && !(breakpoint && breakpoint->in_memory))
		return false;
	host_set_pc(thread->task, address);
	return true;
}

static void handle_signal(struct live *live, struct thread *thread, const siginfo_t *info)
{
	if (info->si_signo == SIGTRAP &&
	    (take_watchpoint(live, thread, info) || thread_rewind_our_trap(live, thread, info)))
		return;
	thread_take_signal(live, thread, info);
}

static struct bkt_error *handle_step(struct live *live, struct thread *thread)
{
	struct task *task = thread->task;
	const struct fetched_insn *insn = &thread->insn;

	/* Its instruction may have run, with the trap still to come. */
	if (task->stop != STOP_SIGNAL || task_hold_blocked_trap(task)) {
		thread->activity = ACTIVITY_STEPPING;
		task_step(task);
		return NULL;
	}

	siginfo_t info = task->siginfo;
	bool stepped = host_is_step_trap(&info);
	bool moved = host_pc(task) != insn->address;
	if (moved || (stepped && !insn->decoded.repeats)) {
		thread->skip.valid = false;
		host_hide_step(task, insn->code, insn->decoded.size);
		TRY(recording_log_insn(thread));
	} else if (!thread->traps_itself) {
		host_cancel_step(task);
	}
	if (thread_value_ops(thread))
		TRY(thread_value_ops(thread)->after_step(thread->recording));
	if (take_watchpoint(live, thread, &info))
		return NULL;
	if (!stepped || thread->traps_itself)
		thread_take_signal(live, thread, &info);
	else
		finish_step(live, thread);
	return NULL;
}

/* The call goes on even after a failure, or we would wait for its exit for ever. */
static struct bkt_error *handle_syscall_entry(struct live *live, struct thread *thread)
{
	struct bkt_error *error = NULL;

	if (thread->activity == ACTIVITY_RUNNING) {
		thread->call = (struct syscall){ host_current_syscall(thread->task) };
		thread->call_is_logged = true;
		error = recording_settle(thread);
	}
	thread->skip.valid = false;
	thread->activity = ACTIVITY_IN_SYSCALL;

	if (!thread->call_is_logged)
		error = recording_log_insn(thread);
	if (!error && thread_value_ops(thread))
		error = thread_value_ops(thread)->entered_syscall(thread->recording,
								  thread->call_is_logged);
	thread->is_held = live->catches.syscalls && !thread_value_ops(thread) &&
			  thread_catch_entry(live, thread, host_current_syscall(thread->task));
	if (!thread->is_held)
		task_resume(thread->task, RUN_TO_SYSCALL);
	return error;
}

static struct bkt_error *handle_syscall_exit(struct live *live, struct thread *thread)
{
	struct task *task = thread->task;

	host_hide_interruption(task);
	live->space.code.stale |= syscall_has(thread->call.number, SYSCALL_CHANGES_MAPPINGS);

	/* Whatever becomes of the recording, the program must not see a request to restart. */
	struct bkt_error *error = NULL;
	if (thread->recording && live->source->ops->after_syscall)
		error = live->source->ops->after_syscall(thread->recording, &thread->call);
	if (error && host_will_restart(task))
		task_stop_again(task);
	TRY(error);
	if (syscall_has(thread->call.number, SYSCALL_RETURNS_FROM_SIGNAL)) {
		live_note_handler_return(live, thread);
		TRY(recording_log_mark(live, thread, (struct mark){ MARK_SIGNAL_RETURN }));
	}

	if (thread->has_execed) {
		thread->has_execed = false;
		thread->owes_return = thread->is_in_caught_call;
		thread->is_in_caught_call = false;
		thread_report(live, thread, (struct live_event){ LIVE_EXEC });
		return NULL;
	}

	/* The kernel restarts a call from a signal or interrupt stop, not a system-call stop. */
	bool restarts = host_will_restart(task);
	if (restarts || host.syscall_stop_hides_register)
		task_stop_again(task);
	if (!restarts && !thread_catch_return(live, thread))
		finish_step(live, thread);
	return NULL;
}

/* Only the throttle wanted this stop. The thread stays where it is, in the cache or not. */
static void pass_syscall_stop(struct thread *thread)
{
	struct task *task = thread->task;

	if (task->stop == STOP_SYSCALL_EXIT)
		throttle_apply(&thread->throttle, task);
	if (task->interrupt_is_pending)
		task_interrupt(task);
	thread->throttle.watches_syscalls = thread->throttle.signals != 0;
	task_resume(task, thread->throttle.signals ? RUN_TO_SYSCALL : RUN_FREELY);
}

/* The process has only this thread, so it can be let go from the very entry to the call. */
static struct bkt_error *watch_for_traceme(struct live *live, struct thread *thread,
					   bool *is_released)
{
	struct syscall call = host_next_syscall(thread->task);

	call.number = host_current_syscall(thread->task);
	thread->activity = ACTIVITY_READY;
	TRY(live_yield_for_call(live, &call, is_released));
	if (!*is_released)
		thread->activity = ACTIVITY_RUNNING;
	return NULL;
}

static struct bkt_error *handle_syscall_stop(struct live *live, struct thread *thread)
{
	bool is_released = false;

	if (live_watches_for_ptrace(live) && thread->activity == ACTIVITY_RUNNING &&
	    thread->task->stop == STOP_SYSCALL_ENTRY)
		TRY(watch_for_traceme(live, thread, &is_released));
	if (is_released)
		return NULL;
	throttle_note_syscall(&thread->throttle, thread->task);
	if (thread->activity == ACTIVITY_RUNNING && thread->throttle.watches_syscalls) {
		pass_syscall_stop(thread);
		return NULL;
	}
	if (thread->task->stop == STOP_SYSCALL_ENTRY)
		return handle_syscall_entry(live, thread);
	thread->activity = ACTIVITY_READY;
	return handle_syscall_exit(live, thread);
}

/* To see the return would take further stops. */
static void let_handler_return_unseen(const struct live *live, struct thread *thread)
{
	if (thread->recording && live->source->ops->entered_handler &&
	    live->handler.thread_id != thread->shown.id)
		live->source->ops->entered_handler(thread->recording);
}

/* A signal that is ignored or blocked leaves the thread where it was. */
static struct bkt_error *handle_delivery(struct live *live, struct thread *thread)
{
	struct frame_pc from = thread->interrupted;

	if (thread_is_at(thread, from))
		return NULL;

	thread->is_in_caught_call = false;

	struct mark mark = { MARK_SIGNAL, thread->siginfo.si_signo, from.pc };
	live_note_handler_entry(live, thread);
	TRY(recording_log_mark(live, thread, mark));
	let_handler_return_unseen(live, thread);
	if (thread->step_resume.valid)
		return NULL;

	/* Run the handler unseen, or a timer would end each step and repeat each breakpoint. */
	bool was_skipping = thread->skip.valid && thread->skip.pc == from.pc;
	bool hides_handler = thread->mode == RESUME_STEP ? thread->signal_was_passed : was_skipping;
	if (hides_handler && !signal_is_fault(&thread->siginfo))
		return thread_set_step_resume(live, thread, from);
	finish_step(live, thread);
	return NULL;
}

static struct bkt_error *make_native(struct live *live, struct thread *thread, siginfo_t *info)
{
	if (!thread->recording || !live->source->ops->stopped)
		return NULL;

	uint64_t raw_pc = host_pc(thread->task);
	TRY(live->source->ops->stopped(thread->recording));
	if (signal_is_fault(info) && (uintptr_t)info->si_addr == raw_pc)
		info->si_addr = (void *)(uintptr_t)host_pc(thread->task);
	return NULL;
}

/* Steps the access that hit a watchpoint, so that the user sees the new value. */
static void complete_access(const struct live *live, struct thread *thread)
{
	struct task *task = thread->task;
	siginfo_t info = task->siginfo;

	error_free(host_set_watchpoints(task, NULL, 0));
	task_step_now(task);
	error_free(host_set_watchpoints(task, live->space.watchpoints.items,
					live->space.watchpoints.count));
	task->siginfo = info;
}

/* A group stop counts as an interrupt. */
static struct bkt_error *handle_signal_or_interrupt(struct live *live, struct thread *thread,
						    enum activity was)
{
	struct task *task = thread->task;
	bool has_signal = task->stop == STOP_SIGNAL;
	siginfo_t info = has_signal ? task->siginfo : (siginfo_t){ 0 };

	if (host_stops_before_access(&info))
		complete_access(live, thread);
	if (was == ACTIVITY_STEPPING)
		return handle_step(live, thread);
	/* A fault is pending behind this interrupt. Take it first, before the PC changes. */
	if (was == ACTIVITY_RUNNING && !has_signal && task_has_pending_fault(task)) {
		thread->activity = ACTIVITY_RUNNING;
		thread->interrupt_sent = true;
		task_resume(task, RUN_FREELY);
		return NULL;
	}

	/* The signal is the program's, and must not be lost if recording fails. */
	struct bkt_error *error = NULL;
	if (was == ACTIVITY_RUNNING) {
		error = make_native(live, thread, &info);
		has_signal &= !thread->recording || !thread->recording->caused_fault;
		host_hide_interruption(task);
	} else if (was == ACTIVITY_DELIVERING) {
		error = handle_delivery(live, thread);
	} else if (was == ACTIVITY_STARTING) {
		if (live->source && live->source->ops->started)
			live->source->ops->started(live->source, task);
		error = recording_add_thread(live, thread);
		if (!error)
			thread_report(live, thread, (struct live_event){ LIVE_NEW_THREAD });
	}
	if (has_signal)
		handle_signal(live, thread, &info);
	TRY(error);
	return was == ACTIVITY_RUNNING ? recording_settle(thread) : NULL;
}

struct bkt_error *live_handle_stop(struct live *live, struct task *task)
{
	struct thread *thread = task->owner;

	if (task->stop == STOP_EXITING || task->stop == STOP_GONE)
		return live_handle_end(live, task);
	if (task->stop == STOP_EXEC)
		return live_handle_exec(live, task);
	/* The thread was killed after this stop. Its exit stop comes next, with its registers. */
	if (task_is_dying(task))
		return NULL;
	if (!thread) {
		task_resume(task, RUN_FREELY);
		return NULL;
	}

	assert(!thread_is_stopped(thread));
	live_attend(live, thread);
	enum activity was = thread->activity;
	thread->interrupt_sent = false;
	switch (task->stop) {
	case STOP_CLONE:
	case STOP_FORK:
	case STOP_VFORK:
	case STOP_VFORK_DONE:
		return live_handle_child(live, thread);
	case STOP_SYSCALL_ENTRY:
	case STOP_SYSCALL_EXIT:
		return handle_syscall_stop(live, thread);
	default:
		thread->activity = ACTIVITY_READY;
		return handle_signal_or_interrupt(live, thread, was);
	}
}

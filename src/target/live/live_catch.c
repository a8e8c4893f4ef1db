/*
 * Stopping at system calls and forks. A thread at the entry to a call, or in vfork, is held in the
 * kernel: it counts as stopped, but can do nothing for us, and goes on by finishing the call.
 */
#include "src/target/live/live_private.h"

#include <sched.h>
#include <sys/syscall.h>

void live_catch_forks(struct live *live, bool forks, bool vforks)
{
	live->catches.forks = forks;
	live->catches.vforks = vforks;
}

struct bkt_error *live_catch_syscalls(struct live *live, bool all, const u32_vector *numbers)
{
	bool *caught = live->process.caught_syscalls;
	bool any = all || numbers->count;

	if (!any && !live->catches.syscalls)
		return NULL;
	/* A running thread learns of it when it next goes on. */
	TRY(live_pause(live));
	live->catches.syscalls = any;
	live->catches.all_syscalls = all;
	memset(caught, all, sizeof(live->process.caught_syscalls));
	vector_for_each(number, numbers) {
		if (*number < SYSCALL_NUMBER_LIMIT)
			caught[*number] = true;
	}
	if (live->source && live->source->ops->catch_syscalls)
		live->source->ops->catch_syscalls(live->source);
	return NULL;
}

static bool is_caught(const struct live *live, const struct thread *thread, long number)
{
	/* As under GDB, a step is not cut short. */
	if (thread_is_stepping(thread))
		return false;
	return live->catches.all_syscalls || process_catches_syscall(&live->process, number);
}

/* Our own stops interrupt calls, and the user need not hear of each attempt. */
bool thread_catch_entry(struct live *live, struct thread *thread, long number)
{
	if (thread->is_in_caught_call &&
	    (number == thread->caught_call || number == SYS_restart_syscall))
		return false;
	thread->caught_call = number;
	thread->is_in_caught_call = is_caught(live, thread, number);
	if (thread->is_in_caught_call)
		thread_report(live, thread,
			      (struct live_event){ LIVE_SYSCALL_ENTRY, .value = (int)number });
	return thread->is_in_caught_call;
}

static void report_child(struct live *live, struct thread *thread, enum live_event_kind kind)
{
	struct thread *first = thread->child->threads.items[0];

	if (thread_is_stepping(thread))
		first->stepped_to = thread_frame_pc(first);
	thread_report(live, thread, (struct live_event){ kind, .value = live_pid(thread->child) });
}

bool thread_catch_return(struct live *live, struct thread *thread)
{
	bool was_caught = thread->is_in_caught_call && is_caught(live, thread, thread->caught_call);

	thread->is_in_caught_call = false;
	if (!thread->child && !thread->vfork_child) {
		if (was_caught)
			thread_report(live, thread,
				      (struct live_event){ LIVE_SYSCALL_RETURN,
							   .value = (int)thread->caught_call });
		return was_caught;
	}

	thread->owes_return = was_caught;
	if (thread_is_stepping(thread))
		thread->stepped_to = thread_frame_pc(thread);
	if (thread->vfork_child)
		thread_report(live, thread, (struct live_event){ LIVE_VFORK_DONE });
	else
		report_child(live, thread, LIVE_FORKED);
	thread->vfork_child = 0;
	return true;
}

bool thread_finish_caught_call(struct live *live, struct thread *thread)
{
	bool has_stepped = thread_is_at(thread, thread->stepped_to) && thread_is_stepping(thread);
	bool owes_return = thread->owes_return && is_caught(live, thread, thread->caught_call);

	thread->stepped_to.valid = false;
	thread->owes_return = false;
	if (thread->is_held) {
		thread->is_held = false;
		thread->activity = ACTIVITY_IN_SYSCALL;
		task_resume(thread->task, RUN_TO_SYSCALL);
	} else if (has_stepped) {
		thread_report(live, thread, (struct live_event){ LIVE_STEPPED });
	} else if (owes_return) {
		thread_report(live, thread,
			      (struct live_event){ LIVE_SYSCALL_RETURN,
						   .value = (int)thread->caught_call });
	}
	thread->is_in_caught_call &= live->catches.syscalls;
	return thread->activity != ACTIVITY_READY;
}

/* Values cannot be recorded up to the middle of a call, which is where vfork stops. */
bool live_catches_child(const struct live *live, struct task *parent)
{
	const struct thread *thread = parent->owner;
	struct syscall call = host_next_syscall(parent);

	if (!thread || thread->activity == ACTIVITY_STEPPING)
		return false;
	if (parent->stop == STOP_VFORK)
		return live->catches.vforks && !live_value_ops(live);
	call.number = host_current_syscall(parent);
	return live->catches.forks && !(process_clone_flags(parent->process, &call) & CLONE_VM);
}

struct bkt_error *thread_catch_child(struct live *live, struct thread *thread)
{
	struct live *child = thread->child;
	bool was_running = thread->activity == ACTIVITY_RUNNING;

	child->catches = live->catches;
	memcpy(child->process.caught_syscalls, live->process.caught_syscalls,
	       sizeof(child->process.caught_syscalls));
	child->parent_source = live->source ? live->source_info : live->parent_source;
	child->parent_has_values = live_value_ops(live);

	thread->activity = ACTIVITY_IN_SYSCALL;
	if (was_running)
		thread->call = (struct syscall){ host_current_syscall(thread->task) };

	struct bkt_error *error = was_running ? recording_settle(thread) : NULL;
	if (thread->task->stop == STOP_VFORK) {
		thread->vfork_child = live_pid(child);
		thread->is_held = true;
		report_child(live, thread, LIVE_VFORKED);
	} else {
		task_resume(thread->task, RUN_TO_SYSCALL);
	}
	return error;
}

/* In the kernel it could not be stopped, while the child may stop for as long as the user likes. */
bool thread_awaits_child(const struct thread *thread)
{
	if (!thread->is_held || !thread->vfork_child || thread->stop_requested ||
	    thread->task->was_killed)
		return false;

	const struct live *child = tracer_find(thread->vfork_child);
	return child && child->alive && child->shares_memory_with;
}

struct live *live_take_forked(struct live *live)
{
	vector_for_each(each, &live->threads) {
		struct thread *thread = *each;

		if (thread->child && thread_is_stopped(thread) &&
		    thread->event.kind == LIVE_NOTHING)
			return TAKE(thread->child);
	}
	return NULL;
}

void live_switch_to_child(struct live *parent, struct live *child)
{
	struct code_map code = child->space.code;
	struct trace *trace = child->trace;

	child->trace = parent->trace;
	child->space.code = parent->space.code;
	child->space.code.process = &child->process;
	child->space.code.stale = true;
	child->is_unclaimed = false;
	parent->trace = trace;
	parent->space.code = code;
	parent->space.code.process = &parent->process;

	/* The child's traps will be in the parent's memory too. */
	if (child->shares_memory_with)
		child->held_parent = parent;
	else
		live_let_go(parent);
}

void live_stop_sharing(struct live *live)
{
	struct live *parent =
		live->shares_memory_with ? tracer_find(live->shares_memory_with) : NULL;

	if (parent)
		live_clean_child(live, &parent->process);
	live->shares_memory_with = 0;
	if (live->held_parent)
		live_let_go(TAKE(live->held_parent));
}

const struct source_info *live_take_parent_source(struct live *live, bool *has_values)
{
	if (live->shares_memory_with)
		return NULL;

	const struct source_info *source = TAKE(live->parent_source);
	*has_values = live->parent_has_values;
	return live->source ? NULL : source;
}

/* How a ready thread goes on: with a signal, by one step, or freely. */
#include "src/target/live/live_private.h"

#include <sys/syscall.h>

void thread_report(struct live *live, struct thread *thread, struct live_event event)
{
	event.thread_id = thread->shown.id;
	event.tid = thread->shown.tid;
	thread->event = event;
	thread->activity = ACTIVITY_IDLE;
	thread_clear_step_resume(live, thread);
}

static struct bkt_error *report(struct live *live, struct thread *thread, enum live_event_kind kind)
{
	thread_report(live, thread, (struct live_event){ kind });
	return NULL;
}

struct bkt_error *thread_set_step_resume(struct live *live, struct thread *thread,
					 struct frame_pc at)
{
	TRY(live_hold_breakpoint(live, at.pc, true));
	thread->step_resume = at;
	return NULL;
}

void thread_clear_step_resume(struct live *live, struct thread *thread)
{
	if (thread->step_resume.valid)
		live_release_breakpoint(live, thread->step_resume.pc, true);
	thread->step_resume.valid = false;
}

struct bkt_error *thread_fetch_insn(struct live *live, struct thread *thread,
				    struct fetched_insn *ret)
{
	uint64_t pc = host_pc(thread->task);

	*ret = (struct fetched_insn){ .address = pc, .isa = host_current_isa(thread->task) };
	size_t size = live_read_memory(live, pc, ret->code, sizeof(ret->code));
	if (!insn_decode(ret->isa, pc, ret->code, size, &ret->decoded))
		ret->decoded = (struct insn){ .kind = INSN_FAR };
	if (!thread->recording)
		return NULL;

	live->space.code.stale |= !space_find(&live->trace->space, pc);
	TRY(code_map_update(&live->space.code));
	ret->mapping = space_mapping_at(&live->trace->space, pc);
	return NULL;
}

struct run fetched_run(const struct fetched_insn *insn)
{
	return (struct run){
		.address = insn->address,
		.code = insn->code,
		.sizes = &insn->decoded.size,
		.count = 1,
		.mapping = insn->mapping,
		.isa = insn->isa,
		.last = insn->decoded.size ? insn->decoded.kind : INSN_PLAIN,
	};
}

static bool source_finds_syscalls(const struct thread *thread)
{
	return thread->recording && thread->recording->source->ops->catch_syscalls;
}

static bool logs_steps(const struct thread *thread)
{
	return thread->recording && thread->recording->source->ops->stepped;
}

/* A thread that will restart a system call goes back before its PC, so is not at a breakpoint. */
static struct live_breakpoint *breakpoint_at_pc(struct live *live, struct thread *thread)
{
	if (!live->space.breakpoints.count || host_will_restart(thread->task))
		return NULL;
	return live_find_breakpoint(live, host_pc(thread->task));
}

static bool stops_at(struct thread *thread, const struct live_breakpoint *breakpoint)
{
	return breakpoint && breakpoint->users && !thread_is_at(thread, thread->skip) &&
	       !thread_is_at(thread, thread->step_resume);
}

bool thread_must_step_over_breakpoint(struct live *live, struct thread *thread)
{
	if (thread->activity != ACTIVITY_READY || thread->signal || thread->stop_requested)
		return false;

	const struct live_breakpoint *breakpoint = breakpoint_at_pc(live, thread);
	return breakpoint && breakpoint->in_memory && !stops_at(thread, breakpoint);
}

static struct bkt_error *deliver_signal(struct thread *thread)
{
	if (thread->siginfo.si_signo != thread->signal) {
		thread->siginfo = (siginfo_t){ .si_signo = thread->signal, .si_code = SI_USER };
		thread->siginfo.si_pid = getpid();
		thread->siginfo.si_uid = getuid();
	}
	if (thread_value_ops(thread))
		TRY(thread_value_ops(thread)->before_signal(thread->recording, &thread->siginfo));
	thread->signal = 0;
	thread->interrupted = thread_frame_pc(thread);
	thread->activity = ACTIVITY_DELIVERING;
	throttle_note_signal(&thread->throttle, thread->task, &thread->siginfo);
	task_deliver(thread->task, &thread->siginfo, true);
	return NULL;
}

/* Stopping at a call's entry and exit, unlike single-stepping it, forces no signal on the task. */
static struct bkt_error *step_syscall(struct live *live, struct thread *thread)
{
	struct source *source = live->source;

	thread->call = host_next_syscall(thread->task);
	thread->call_is_logged = false;
	/* Values cannot be recorded up to the middle of a call, so it stops just before. */
	if (thread_value_ops(thread) && thread_catch_entry(live, thread, thread->call.number))
		return NULL;

	bool is_released;
	TRY(live_yield_for_call(live, &thread->call, &is_released));
	if (is_released)
		return NULL;
	if (thread->recording && source->ops->before_syscall) {
		TRY(source->ops->before_syscall(thread->recording, &thread->call));
		if (source->needs_pause)
			return NULL;
	}
	thread->activity = ACTIVITY_ENTERING_SYSCALL;
	task_resume(thread->task, RUN_TO_SYSCALL);
	return NULL;
}

static void step_restarted_syscall(struct thread *thread)
{
	thread->call = (struct syscall){ SYS_restart_syscall };
	thread->call_is_logged = true;
	thread->activity = ACTIVITY_ENTERING_SYSCALL;
	task_resume(thread->task, RUN_TO_SYSCALL);
}

/*
 * Every step would abort a restartable sequence, so it would never end. With no signal and no other
 * thread in any sequence meanwhile, it is as atomic as the kernel would have made it.
 */
static struct bkt_error *step_rseq(struct live *live, struct thread *thread,
				   struct rseq_section section)
{
	struct task *task = thread->task;

	rseq_disarm(task);
	for (unsigned steps = 0; rseq_section_holds(section, host_pc(task)); steps++) {
		TRY(thread_fetch_insn(live, thread, &thread->insn));
		if (steps == RSEQ_LONGEST_RUN) {
			host_set_pc(task, section.abort);
			break;
		}
		if (!task_step_now(task)) {
			host_set_pc(task, section.abort);
			if (!task->was_killed)
				thread_take_signal(live, thread, &task->siginfo);
			return NULL;
		}
		TRY(recording_log_insn(thread));
	}
	thread->skip.valid = false;
	return thread_is_stepping(thread) ? report(live, thread, LIVE_STEPPED) : NULL;
}

static bool is_syscall(const struct fetched_insn *insn)
{
	return insn->isa == host.isa && insn->decoded.size == host.syscall.size &&
	       memcmp(insn->code, host.syscall.bytes, host.syscall.size) == 0;
}

static struct bkt_error *step_insn(struct live *live, struct thread *thread)
{
	struct fetched_insn *insn = &thread->insn;
	struct rseq_section section;

	TRY(thread_fetch_insn(live, thread, insn));
	if (is_syscall(insn))
		return step_syscall(live, thread);
	if (host_exclusive_role(insn->code) == EXCLUSIVE_LOAD) {
		bool ran;

		TRY(thread_run_exclusive(live, thread, &ran));
		if (ran && thread_is_stepping(thread) && thread->activity == ACTIVITY_READY)
			return report(live, thread, LIVE_STEPPED);
		if (ran)
			return NULL;
	}
	if (logs_steps(thread)) {
		if (rseq_find(&live->space.rseq, insn->address, &section))
			return step_rseq(live, thread, section);
		TRY(rseq_learn(&live->space.rseq, &live->process,
			       host_address_loaded(insn->address, insn->code, insn->decoded.size),
			       insn->address));
	}
	if (thread_value_ops(thread)) {
		struct run run = fetched_run(insn);

		TRY(thread_value_ops(thread)->before_step(thread->recording, &run));
	}
	thread->traps_itself = host_steps_itself(thread->task) || host_mimics_step(insn->code);
	thread->activity = ACTIVITY_STEPPING;
	task_step(thread->task);
	return NULL;
}

static struct bkt_error *run_or_step(struct live *live, struct thread *thread, bool must_step)
{
	enum source_plan plan = must_step ? PLAN_STEP : PLAN_RUN;
	uint64_t budget;

	TRY(recording_budget(live, thread, &budget));
	if (!budget)
		return report(live, thread, LIVE_LIMIT);

	if ((must_step || logs_steps(thread)) && host_will_restart(thread->task)) {
		step_restarted_syscall(thread);
		return NULL;
	}
	if (thread->recording && !must_step) {
		thread->recording->is_watched = live->space.watchpoints.count > 0;
		TRY(live->source->ops->plan(thread->recording, budget, &plan));
	}
	if (plan == PLAN_STEP)
		return step_insn(live, thread);
	if (plan == PLAN_RUN || plan == PLAN_RUN_TO_SYSCALL) {
		live->space.code.stale |= !logs_steps(thread);
		thread->skip.valid = false;
		thread->activity = ACTIVITY_RUNNING;
		if (live->catches.syscalls && !source_finds_syscalls(thread))
			plan = PLAN_RUN_TO_SYSCALL;
		thread->throttle.watches_syscalls = plan == PLAN_RUN && thread->throttle.signals;
		if (thread->throttle.signals || live_watches_for_ptrace(live))
			plan = PLAN_RUN_TO_SYSCALL;
		task_resume(thread->task, plan == PLAN_RUN ? RUN_FREELY : RUN_TO_SYSCALL);
	}
	return NULL;
}

/* If the group stop turns out to be over, the thread stays ready, and is scheduled anew. */
static void keep_suspended(struct thread *thread)
{
	if (thread->task->stop != STOP_GROUP)
		task_stop_again(thread->task);
	if (thread->task->stop != STOP_GROUP) {
		thread->task->group_stop_signal = 0;
		return;
	}
	thread->activity = ACTIVITY_SUSPENDED;
	task_listen(thread->task);
}

struct bkt_error *thread_proceed(struct live *live, struct thread *thread)
{
	struct task *task = thread->task;

	assert(thread->activity == ACTIVITY_READY && thread->event.kind == LIVE_NOTHING);
	if (task->was_killed) {
		thread->activity = ACTIVITY_SUSPENDED;
		return NULL;
	}
	if (thread->stop_requested)
		return report(live, thread, LIVE_INTERRUPTED);

	live->space.has_run = true;
	if (thread->watchpoints_changed) {
		thread->watchpoints_changed = false;
		error_free(host_set_watchpoints(task, live->space.watchpoints.items,
						live->space.watchpoints.count));
	}
	if (thread_finish_caught_call(live, thread))
		return NULL;
	if (task->group_stop_signal && live->process.obeys_job_control) {
		keep_suspended(thread);
		return NULL;
	}
	if (thread->signal)
		return deliver_signal(thread);
	if (thread_is_at(thread, thread->step_resume)) {
		thread->skip = thread->step_resume;
		thread_clear_step_resume(live, thread);
	}

	const struct live_breakpoint *breakpoint = breakpoint_at_pc(live, thread);
	if (stops_at(thread, breakpoint))
		return report(live, thread, LIVE_BREAKPOINT);
	thread->throttle.watches_syscalls = false;
	throttle_apply(&thread->throttle, task);
	return run_or_step(live, thread, breakpoint || thread_is_stepping(thread));
}

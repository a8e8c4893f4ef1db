/* Which threads of a process run, and which of their events the user hears of next. */
#include "src/target/live/live_private.h"

#include <errno.h>

#include "replay/base/clock.h"
#include "src/process/job_control.h"
#include "src/process/procfs.h"

void live_attend(struct live *live, struct thread *thread)
{
	thread_vector *attended = &live->attended;

	if (thread->is_attended)
		return;

	size_t index = thread_index(attended, thread->shown.id);
	/* There is room for all threads. */
	memmove(attended->items + index + 1, attended->items + index,
		(attended->count++ - index) * sizeof(struct thread *));
	attended->items[index] = thread;
	thread->is_attended = true;
}

void live_stop_attending(struct live *live, struct thread *thread)
{
	if (thread->is_attended)
		vector_remove(&live->attended, thread_index(&live->attended, thread->shown.id), 1);
	thread->is_attended = false;
}

static bool needs_attention(const struct thread *thread)
{
	bool runs = thread->activity == ACTIVITY_RUNNING || thread->activity == ACTIVITY_IN_SYSCALL;

	return !runs || !thread->shown.running || thread->stop_requested ||
	       thread->event.kind != LIVE_NOTHING || thread->throttle.signals ||
	       thread->task->group_stop_signal;
}

/* The thread at INDEX among those that still need attention, or NULL after the last. */
static struct thread *attended_at(struct live *live, size_t index)
{
	while (index < live->attended.count && !needs_attention(live->attended.items[index]))
		live_stop_attending(live, live->attended.items[index]);
	return index < live->attended.count ? live->attended.items[index] : NULL;
}

void live_resume(struct live *live, struct live_thread *shown, enum resume_mode mode, int signal)
{
	struct thread *thread = thread_of(shown);

	if (shown->running)
		return;
	shown->running = true;
	thread->mode = mode;
	if (signal) {
		thread->signal = signal;
		thread->signal_was_passed = false;
	}
	if (thread->activity != ACTIVITY_IDLE || thread->event.kind != LIVE_NOTHING)
		return;
	if (mode == RESUME_STEP)
		thread->skip = thread_frame_pc(thread);
	thread->activity = ACTIVITY_READY;
}

void live_continue_all(struct live *live)
{
	vector_for_each(thread, &live->attended)
		live_resume(live, &(*thread)->shown, RESUME_CONTINUE, 0);
}

void live_skip_breakpoint(struct live *live, struct live_thread *thread)
{
	thread_of(thread)->skip = thread_frame_pc(thread_of(thread));
}

void live_unskip_breakpoint(struct live *live, struct live_thread *thread)
{
	thread_of(thread)->skip.valid = false;
}

void live_interrupt(struct live *live, struct live_thread *thread)
{
	if (!thread->running)
		return;
	thread_of(thread)->stop_requested = true;
	live_attend(live, thread_of(thread));
}

void live_pass_signal(struct live *live, int signal, bool pass)
{
	if (signal < 1 || signal >= NSIG)
		return;
	if (pass)
		live->passed_signals |= signal_bit(signal);
	else
		live->passed_signals &= ~signal_bit(signal);
}

void live_set_job_control(struct live *live, bool on)
{
	live->process.obeys_job_control = on;
}

static int suspending_signal(const struct live *live)
{
	int signal = 0;

	vector_for_each(thread, &live->threads) {
		signal = (*thread)->task->group_stop_signal;
		if ((*thread)->activity != ACTIVITY_SUSPENDED || !signal)
			return 0;
	}
	return signal;
}

void live_suspend_with(const struct live *live, bool follows_sigstop)
{
	int signal = suspending_signal(live);

	if (signal == SIGSTOP && !follows_sigstop)
		return;
	/* A thread that was continued may have ended before we heard from the rest. */
	if (signal && live->process.is_group_stopped)
		job_control_stop_with(live->process.pid, signal);
}

/* A single step ends soon, unless the instruction enters the kernel. */
static bool stops_soon(const struct thread *thread)
{
	return thread->activity == ACTIVITY_STARTING ||
	       (thread->activity == ACTIVITY_STEPPING && thread->insn.decoded.kind != INSN_FAR &&
		thread->insn.decoded.kind != INSN_SYSCALL);
}

static void request_stop(struct thread *thread)
{
	if (thread_is_stopped(thread) || stops_soon(thread) || thread->interrupt_sent)
		return;
	task_interrupt(thread->task);
	thread->interrupt_sent = true;
}

/* It came while we made a system call in the thread, on the way to resuming it. */
static bool has_missed_group_stop(const struct live *live, const struct thread *thread)
{
	return live->process.obeys_job_control && thread->task->group_stop_signal &&
	       thread->activity != ACTIVITY_SUSPENDED;
}

/*
 * While it waits for a parent, this keeps its vfork child going. So these functions recur, once for
 * each generation of vfork children.
 */
/* NOLINTBEGIN(misc-no-recursion) */
struct bkt_error *live_await_stop(struct live *live)
{
	struct task *task = tracer_await_family(live);
	struct live *owner = task ? live_of(task->process) : NULL;

	if (owner == live)
		return live_handle_stop(live, task);
	if (owner) {
		owner->failure =
			error_first(owner->failure,
				    live_handle_stop(owner, task) ?: live_run_ready_threads(owner));
		return NULL;
	}
	live->alive = false;
	return error_system(errno, "lost track of process %d", live->process.pid);
}

static bool is_paused(const struct thread *thread)
{
	return thread_is_stopped(thread) && !thread->task->was_killed;
}

/* Asks all threads to stop. Returns whether they had. */
static bool request_pause(struct live *live)
{
	/* With no thread left, the process is about to end or to exec. */
	bool paused = live->threads.count > 0;

	vector_for_each(thread, &live->threads) {
		request_stop(*thread);
		paused &= is_paused(*thread);
	}
	return paused;
}

/* Carries on after a failure: callers go on to unmap the code that a running thread would be in. */
struct bkt_error *live_pause(struct live *live)
{
	struct bkt_error *error = NULL;

	while (live->alive && !request_pause(live)) {
		error = error_first(error, live_await_stop(live));
		/* To look at all threads after each stop would take quadratic time. */
		for (size_t i = 0; live->alive && i < live->threads.count;) {
			if (is_paused(live->threads.items[i])) {
				i++;
				continue;
			}
			request_stop(live->threads.items[i]);
			error = error_first(error, live_await_stop(live));
		}
	}
	TRY(error);
	if (live->alive && live_value_ops(live))
		return live_value_ops(live)->all_stopped(live->source);
	return NULL;
}

struct task *live_usable_task(const struct live *live)
{
	vector_for_each(thread, &live->threads) {
		if (thread_is_stopped(*thread) && !(*thread)->is_held &&
		    !(*thread)->task->was_killed)
			return (*thread)->task;
	}
	return NULL;
}

/* Events that would be lost if dropped. The others recur on resuming, or are no longer wanted. */
static bool must_be_kept(enum live_event_kind kind)
{
	return kind == LIVE_SIGNAL || kind == LIVE_WATCHPOINT || kind == LIVE_EXEC ||
	       kind == LIVE_NEW_THREAD || kind == LIVE_FORKED || kind == LIVE_VFORKED ||
	       kind == LIVE_VFORK_DONE || kind == LIVE_SYSCALL_ENTRY || kind == LIVE_SYSCALL_RETURN;
}

struct bkt_error *live_stop_all(struct live *live)
{
	TRY(live_pause(live));
	vector_for_each(each, &live->threads) {
		struct thread *thread = *each;

		thread->shown.running = false;
		thread->stop_requested = false;
		thread->activity = ACTIVITY_IDLE;
		if (!must_be_kept(thread->event.kind))
			thread->event.kind = LIVE_NOTHING;
		thread_clear_step_resume(live, thread);
	}
	return NULL;
}

/* With the trap out of memory, no other thread may run: it could miss the breakpoint. */
static struct bkt_error *step_over_breakpoint(struct live *live, uint32_t id)
{
	TRY(live_pause(live));

	struct thread *thread = thread_of(live_find_thread(live, id));
	if (!thread || !thread_must_step_over_breakpoint(live, thread))
		return NULL;

	live_remove_trap(live, live_find_breakpoint(live, host_pc(thread->task)));
	struct bkt_error *error = thread_proceed(live, thread);
	while (!error && thread &&
	       (stops_soon(thread) || thread->activity == ACTIVITY_ENTERING_SYSCALL)) {
		error = live_await_stop(live);
		thread = thread_of(live_find_thread(live, id));
	}
	live_update_traps(live);
	return error;
}

static bool dumps_core(const struct thread *thread)
{
	static const int dumping[] = { SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
				       SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS };

	for (size_t i = 0; i < ARRAY_SIZE(dumping); i++) {
		if (thread->signal == dumping[i])
			return procfs_has_default_action(thread->task->tid, thread->signal);
	}
	return false;
}

/* A thread that waits for a vfork child cannot be stopped. */
static bool must_stop_others_first(const struct live *live, const struct thread *thread)
{
	return live->source && live->source->ops->stopped && live->threads.count > 1 &&
	       !live->space.vfork_children && !thread->stop_requested && dumps_core(thread);
}

/* The other threads are kept stopped, so that the core dump has their own registers. */
static struct bkt_error *deliver_fatal_signal(struct live *live, uint32_t id)
{
	TRY(live_pause(live));

	struct thread *thread = thread_of(live_find_thread(live, id));
	if (!thread)
		return NULL;

	vector_for_each(each, &live->threads)
		error_free(task_flush_registers((*each)->task));
	TRY(thread_proceed(live, thread));
	while (live->alive && (!thread || thread->activity == ACTIVITY_DELIVERING)) {
		TRY(live_await_stop(live));
		thread = thread_of(live_find_thread(live, id));
	}
	return NULL;
}

static struct bkt_error *pause_for_source(struct live *live)
{
	TRY(live_pause(live));
	if (!live->source)
		return NULL;
	live->source->needs_pause = false;
	return live->source->ops->paused(live->source, live_usable_task(live));
}

/* Those that must step over a breakpoint go first, while the rest are stopped anyway. */
static struct thread *next_ready(struct live *live)
{
	struct thread *first = NULL;
	struct thread *thread;

	for (size_t i = 0; (thread = attended_at(live, i)); i++) {
		if (thread->activity != ACTIVITY_READY || thread_awaits_child(thread))
			continue;
		if (!live_has_traps(live) || thread_must_step_over_breakpoint(live, thread))
			return thread;
		first = first ?: thread;
	}
	return first;
}

/* Stopping, or staying stopped, takes no turn. */
static bool needs_turn(const struct live *live, const struct thread *thread)
{
	const struct task *task = thread->task;

	return thread->recording && !thread->stop_requested && !task->was_killed &&
	       !(task->group_stop_signal && live->process.obeys_job_control);
}

/* A new thread is about to be ready, and may come first. The source's timer ends a starving. */
static struct bkt_error *next_by_priority(struct live *live, struct thread **ret)
{
	int64_t now = monotonic_ns();
	struct thread *best = NULL;
	bool may_proceed = true;

	vector_for_each(each, &live->attended) {
		struct thread *thread = *each;
		bool may_deliver;

		may_proceed &= thread->activity != ACTIVITY_STARTING;
		if (thread->activity != ACTIVITY_READY)
			continue;
		if (!needs_turn(live, thread)) {
			*ret = thread;
			return NULL;
		}
		/* The turn is kept for it. */
		if (task_is_crashing(thread->task)) {
			TRY(live_value_ops(live)->may_proceed(thread->recording, &may_deliver));
			if (may_deliver) {
				*ret = thread;
				return NULL;
			}
		}
		if (thread->recording->starved_until_ns <= now &&
		    (!best || thread->recording->priority > best->recording->priority))
			best = thread;
	}
	if (best && may_proceed)
		TRY(live_value_ops(live)->may_proceed(best->recording, &may_proceed));
	*ret = may_proceed ? best : NULL;
	return NULL;
}

/* The thread that had the turn is asked first, so that it keeps it, and last, if nobody took it. */
static struct bkt_error *next_with_turn(struct live *live, struct thread **ret)
{
	*ret = NULL;
	if (live->source->has_priorities)
		return next_by_priority(live, ret);

	const thread_vector *attended = &live->attended;
	size_t first = thread_index(attended, live->turn_id);
	for (size_t i = 0; attended->count && i <= attended->count && !*ret; i++) {
		struct thread *thread = attended->items[(first + i) % attended->count];
		bool may_proceed = true;

		if (thread->activity != ACTIVITY_READY)
			continue;
		if (needs_turn(live, thread)) {
			TRY(live_value_ops(live)->may_proceed(thread->recording, &may_proceed));
			live->turn_id = may_proceed ? thread->shown.id : live->turn_id;
		}
		*ret = may_proceed ? thread : NULL;
	}
	return NULL;
}

struct bkt_error *live_run_ready_threads(struct live *live)
{
	struct thread *thread;

	TRY(recording_limit_memory(live));
	for (;;) {
		if (live->source && live->source->needs_pause)
			TRY(pause_for_source(live));

		thread = live_value_ops(live) ? NULL : next_ready(live);
		if (live_value_ops(live))
			TRY(next_with_turn(live, &thread));
		if (!thread)
			break;
		if (thread_must_step_over_breakpoint(live, thread))
			TRY(step_over_breakpoint(live, thread->shown.id));
		else if (must_stop_others_first(live, thread))
			TRY(deliver_fatal_signal(live, thread->shown.id));
		else
			TRY(thread_proceed(live, thread));
	}
	for (size_t i = 0; (thread = attended_at(live, i)); i++) {
		if (thread->stop_requested || has_missed_group_stop(live, thread))
			request_stop(thread);
	}
	return NULL;
}
/* NOLINTEND(misc-no-recursion) */

/* Threads take turns, so that a busy breakpoint starves none of them. */
static struct thread *next_to_report(const struct live *live)
{
	struct thread *first = NULL;

	vector_for_each(thread, &live->attended) {
		if (!(*thread)->shown.running || (*thread)->event.kind == LIVE_NOTHING)
			continue;
		if ((*thread)->shown.id > live->last_reported_id)
			return *thread;
		first = first ?: *thread;
	}
	return first;
}

bool live_has_event(const struct live *live)
{
	return live->failure || live->endings.count || next_to_report(live);
}

bool live_take_event(struct live *live, struct live_event *ret)
{
	if (live->endings.count) {
		*ret = live->endings.items[0];
		vector_remove(&live->endings, 0, 1);
		return true;
	}

	struct thread *thread = next_to_report(live);
	if (!thread)
		return false;

	*ret = thread->event;
	thread->event.kind = LIVE_NOTHING;
	thread->shown.running = false;
	thread->stop_requested = false;
	if (ret->kind == LIVE_BREAKPOINT || ret->kind == LIVE_STEPPED)
		thread->skip = thread_frame_pc(thread);
	live->last_reported_id = thread->shown.id;
	return true;
}

bool live_stops_soon(const struct live *live)
{
	vector_for_each(thread, &live->attended) {
		if (stops_soon(*thread))
			return true;
	}
	return false;
}

int64_t live_end_slices(struct live *live, int64_t now_ns)
{
	int64_t next = INT64_MAX;

	vector_for_each(thread, &live->attended) {
		int64_t deadline = throttle_deadline_ns(&(*thread)->throttle, (*thread)->task);

		if (deadline > now_ns)
			next = MIN(next, deadline);
		else if ((*thread)->activity != ACTIVITY_SUSPENDED)
			request_stop(*thread);
	}
	return next;
}

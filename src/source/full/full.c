/* The source's operations: those of `soft`, with what values need around each. */
#include "src/source/full/full.h"

#include <errno.h>
#include <linux/sched.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <ucontext.h>

#include "src/process/procfs.h"

enum {
	/* In a signal frame's FXSAVE area: a magic number, and then the size of all of its state.
	 */
	EXTENDED_SIZE_OFFSET = 468,
	FXSAVE_SIZE = 512,
};

/* The log says where in the ring the thread made its calls, so it is read first. */
static struct bkt_error *read_running(struct soft_thread *thread, uint64_t position)
{
	TRY(log_drain(full_of(thread->base.source)));
	if (position <= thread->ring.tail)
		return NULL;
	thread->ring.head = position;
	return log_instructions(full_thread_of(&thread->base), EVENT_RUN);
}

static struct bkt_error *watch_timer(struct full *full)
{
	struct source *source = &full->soft.base;
	struct epoll_event readable = { .events = EPOLLIN };

	full->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	source->fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(source->fd, EPOLL_CTL_ADD, full->timer_fd, &readable) < 0 ||
	    epoll_ctl(source->fd, EPOLL_CTL_ADD, full->soft.translator.event_fd, &readable) < 0)
		return error_system(errno, "cannot make a timer");
	return turn_start_timer(full);
}

static struct bkt_error *end_address_space(struct full *full)
{
	struct translator *translator = &full->soft.translator;
	LOCK_TRANSLATOR(translator);

	translator->needs_stop = NULL;
	chaos_forget_code(full);
	full->check.thread = 0;
	runtime_forget(full);
	return full->memory ? memory_recorder_destroy(TAKE(full->memory)) : NULL;
}

static void full_close(struct source *source, struct task *task)
{
	struct full *full = full_of(source);
	struct bkt_error *error = error_first(TAKE(full->failure), end_address_space(full));

	if (error)
		observer_notice(source->trace->observer, "The last values are lost: %s.",
				error->message);
	error_free(error);
	soft_source.close(source, task);
	close_at_exit(&full->timer_fd);
	close_at_exit(&source->fd);
	hash_map_deinit(&full->threads);
	vector_deinit(&full->buffer);
	vector_deinit(&full->check.bytes);
	hash_map_deinit(&full->check.page_ends);
	vector_deinit(&full->xstate_template);
}

static bool stops_before(void *argument, const struct guest_insn *insn)
{
	struct full *full = argument;

	return full->chaos.is_switching && switch_points_consider(&full->chaos.points, insn);
}

static struct bkt_error *full_open(struct source *source, struct task *task)
{
	struct full *full = full_of(source);
	struct translator *translator = &full->soft.translator;

	full->turn = &full->own_turn;
	chaos_start(full);
	TRY(soft_source.open(source, task));
	full->check.is_on = getenv("BACKTRAIL_CHECK_SYSCALLS");
	full->soft.read_running = read_running;
	translator_lock(translator);
	translator->cache.hides_features = source->settings->cpu_level != CPU_LEVEL_HOST;
	if (full_is_chaotic(full))
		translator->cache.stops_before = stops_before;
	translator->cache.stops_before_argument = full;
	translator->context_extra = XSAVE_AREA_SIZE + RUNTIME_STACK_SIZE + SYSCALL_SCRATCH_SIZE;
	translator_unlock(&translator);

	struct bkt_error *error = watch_timer(full);
	if (error)
		full_close(source, task);
	return error;
}

static struct bkt_error *take_running_thread(struct full_thread *thread)
{
	thread->stopped_call.is_orphaned_restart = true;
	host_get_registers(full_task(thread), &thread->stopped_call.registers);
	return call_suspend_rseq(thread);
}

/* A new thread writes its own id where clone was told to. It still has that call's registers. */
static struct bkt_error *log_child_tid(struct full_thread *thread)
{
	struct task *task = full_task(thread);
	struct syscall call = host_next_syscall(task);
	uint64_t address = call.args[3];

	call.number = (int)task_registers(task)->orig_rax;
	if (!(process_clone_flags(task->process, &call) & CLONE_CHILD_SETTID))
		return NULL;
	if (call.number == SYS_clone3)
		process_read(task->process, call.args[0] + offsetof(struct clone_args, child_tid),
			     &address, sizeof(address));
	return log_memory(full_of_thread(thread), full_id(thread),
			  (struct extent){ address, address + sizeof(pid_t) });
}

static struct bkt_error *log_new_thread(struct full_thread *thread)
{
	struct replay_event event = { EVENT_THREAD_START, full_id(thread),
				      .start = { full_task(thread)->tid, thread->logged_number } };

	TRY(log_event(full_of_thread(thread), &event));
	TRY(log_child_tid(thread));
	return log_registers(thread);
}

/*
 * A process that is killed gets no last checkpoint, which would store the pages of files that it
 * has touched. Its memory lasts until the last thread has gone on from its final stop. We miss that
 * stop if the thread gets there just as we resume it from another.
 */
static struct bkt_error *store_pages_if_killed(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	bool is_killed = task_is_ending(full_task(thread)) && !full->is_ending &&
			 full->exit.id != full_id(thread);

	if (!is_killed || !full->memory || (full->was_killed && full->soft.threads.count > 1))
		return NULL;
	full->was_killed = true;
	return memory_recorder_store_file_pages(full->memory);
}

static void full_remove_thread(struct source_thread *base)
{
	struct full_thread *thread = full_thread_of(base);
	struct full *full = full_of(base->source);
	struct task *task = base->task;

	if (task->stop != STOP_EXITING && task->stop != STOP_GONE && task->stop != STOP_NONE) {
		error_free(call_leave_scratch(thread));
		if (thread->rseq.address)
			error_free(rseq_set_registered(task, thread->rseq, true));
	}
	full->failure = error_first(full->failure, store_pages_if_killed(thread));
	hash_map_remove(&full->threads, full_id(thread));
	vector_deinit(&thread->stopped_call.xstate);
	soft_source.remove_thread(base);
}

static struct bkt_error *full_add_thread(struct source_thread *base)
{
	struct full_thread *thread = full_thread_of(base);
	struct full *full = full_of(base->source);

	TRY(soft_source.add_thread(base));
	thread->logged_number = history_end_number(base->record->history);

	struct bkt_error *error = hash_map_put(&full->threads, full_id(thread), (uintptr_t)thread);
	if (!error)
		error = full->values ? log_new_thread(thread) : take_running_thread(thread);
	if (!error)
		error = chaos_add_thread(thread);
	if (error)
		full_remove_thread(base);
	return error;
}

/* Its history may end in a gap, or in an instruction whose results it had no time to log. */
static struct bkt_error *log_killed(struct full_thread *thread)
{
	TRY(software_ring_read(&thread->soft.ring));
	thread->logged_number +=
		thread->logged_number < history_end_number(thread->soft.base.record->history);
	return log_instructions(thread, EVENT_RUN);
}

static struct bkt_error *full_plan(struct source_thread *base, uint64_t budget,
				   enum source_plan *ret)
{
	TRY(soft_plan(base, budget, ret));
	if (*ret == PLAN_STEP && full_is_chaotic(full_of(base->source)) &&
	    chaos_visit_point(full_thread_of(base)))
		*ret = PLAN_WAIT;
	return NULL;
}

static struct bkt_error *full_stopped(struct source_thread *base)
{
	struct full_thread *thread = full_thread_of(base);
	struct full *full = full_of(base->source);
	bool caused_fault = false;
	bool must_step = false;

	base->caused_fault = false;
	if (!full_runs_in_cache(thread))
		return NULL;

	/* Whatever happens to the log, the thread must get its own registers back. */
	struct bkt_error *error = log_drain(full);
	runtime_leave(thread, &caused_fault, &must_step);
	TRY(error_first(error, soft_source.stopped(base)));
	base->caused_fault |= caused_fault;
	if (must_step)
		thread->soft.step_at = host_pc(base->task);
	if (thread->stopped_call.phase == CALL_RETURNED) {
		turn_pass_wake_on(full);
		return log_instructions(thread, EVENT_RUN);
	}
	if (task_is_ending(base->task))
		return log_killed(thread);
	TRY(log_instructions(thread, EVENT_RUN));
	return step_log_repeat(thread);
}

static struct bkt_error *full_settled(struct source_thread *base)
{
	return call_try_to_finish(full_thread_of(base));
}

static bool is_fatal(struct task *task, int signal)
{
	bool is_harmless = signal == SIGCHLD || signal == SIGCONT || signal == SIGURG ||
			   signal == SIGWINCH || signal_stops_by_default(signal);

	return !is_harmless && procfs_has_default_action(task->tid, signal);
}

static struct bkt_error *full_before_signal(struct source_thread *base, const siginfo_t *info)
{
	struct full_thread *thread = full_thread_of(base);
	struct full *full = full_of(base->source);
	struct replay_event event = { EVENT_SIGNAL, full_id(thread) };

	thread->siginfo = *info;
	memcpy(event.siginfo, info, sizeof(event.siginfo));
	/* A call to an address that is not canonical may push before it faults. */
	if (info->si_signo == SIGSEGV && info->si_code == SI_KERNEL) {
		uint64_t sp = host_sp(base->task);

		TRY(log_memory(full, full_id(thread), (struct extent){ sp - sizeof(sp), sp }));
	}
	TRY(log_event(full, &event));
	if (!is_fatal(base->task, info->si_signo))
		return NULL;
	TRY(checkpoint_take(full, CHECKPOINT_NEEDED));
	full->is_ending = true;
	return NULL;
}

/* The frame runs from the stack pointer up to the end of the floating-point state. */
static struct bkt_error *log_signal_frame(struct full_thread *thread)
{
	struct task *task = full_task(thread);
	uint64_t context = host_sp(task) + sizeof(uint64_t);
	uint64_t fpstate = 0;
	uint32_t size = 0;

	process_read(task->process, context + offsetof(ucontext_t, uc_mcontext.fpregs), &fpstate,
		     sizeof(fpstate));
	process_read(task->process, fpstate + EXTENDED_SIZE_OFFSET, &size, sizeof(size));
	if (fpstate - context > GUEST_PAGE_SIZE || size > XSAVE_AREA_SIZE)
		return log_loss(full_of_thread(thread),
				"a signal frame has a layout that we do not know");
	TRY(log_memory(full_of_thread(thread), full_id(thread),
		       (struct extent){ host_sp(task), fpstate + MAX(size, FXSAVE_SIZE) }));
	return log_registers(thread);
}

static struct bkt_error *full_mark(struct source_thread *base, const struct mark *mark)
{
	TRY(soft_source.mark(base, mark));
	return mark->kind == MARK_SIGNAL ? log_signal_frame(full_thread_of(base)) : NULL;
}

static struct bkt_error *full_registers_changed(struct source_thread *base)
{
	struct full_thread *thread = full_thread_of(base);

	host_get_registers(base->task, &thread->stopped_call.registers);
	return log_registers(thread);
}

static struct bkt_error *log_debugger_write(struct full *full, struct extent extent)
{
	uint32_t owner;

	if (!turn_try_lock(full, &owner))
		return log_loss(full, "the debugger wrote to memory while a thread was running");

	struct bkt_error *error = log_drain(full) ?: log_memory(full, 0, extent);
	turn_unlock(full, owner);
	return error;
}

static void full_memory_changed(struct source *source, uint64_t address, uint64_t size)
{
	struct full *full = full_of(source);

	soft_source.memory_changed(source, address, size);
	full->failure =
		error_first(full->failure,
			    log_debugger_write(full, (struct extent){ address, address + size }));
}

static struct bkt_error *full_exec(struct source *source)
{
	struct full *full = full_of(source);
	struct bkt_error *error = end_address_space(full);

	full->has_had_rseq = false;
	vector_for_each(thread, &full->soft.threads)
		full_thread_of(&(*thread)->base)->rseq.address = 0;
	return error_first(error, soft_source.exec(source));
}

static struct bkt_error *full_service(struct source *source)
{
	struct full *full = full_of(source);

	TRY(soft_source.service(source));
	TRY(log_drain(full));
	TRY(turn_service(full));
	return window_move(full);
}

static struct bkt_error *full_paused(struct source *source, struct task *task)
{
	struct full *full = full_of(source);

	if (full->soft.must_uninstall) {
		vector_for_each(thread, &full->soft.threads)
			TRY(call_leave_scratch(full_thread_of(&(*thread)->base)));
		runtime_forget(full);
	}
	return soft_source.paused(source, task);
}

static struct bkt_error *full_all_stopped(struct source *source)
{
	TRY(call_finish_all(full_of(source)));
	return window_move(full_of(source));
}

static struct bkt_error *full_checkpoint(struct source *source)
{
	struct full *full = full_of(source);

	if (!full->values)
		return checkpoint_take_base(full, full->soft.threads.items[0]->base.task);
	window_hold(full);
	return checkpoint_take(full, CHECKPOINT_NEEDED);
}

static const struct value_ops value_ops = {
	.may_proceed = turn_may_proceed,
	.before_step = step_before,
	.after_step = step_after,
	.entered_syscall = call_entered,
	.before_signal = full_before_signal,
	.registers_changed = full_registers_changed,
	.thread_exited = thread_exit_log,
	.all_stopped = full_all_stopped,
	.checkpoint = full_checkpoint,
};

const struct source_ops full_source = {
	.info = { .name = "soft" },
	.source_size = sizeof(struct full),
	.thread_size = sizeof(struct full_thread),
	.values = &value_ops,
	.open = full_open,
	.close = full_close,
	.add_thread = full_add_thread,
	.remove_thread = full_remove_thread,
	.plan = full_plan,
	.stopped = full_stopped,
	.settled = full_settled,
	.stepped = soft_stepped,
	.before_syscall = call_before,
	.after_syscall = call_exited,
	.mark = full_mark,
	.read = soft_read,
	.breakpoint = soft_breakpoint,
	.catch_syscalls = soft_catch_syscalls,
	.memory_changed = full_memory_changed,
	.exec = full_exec,
	.service = full_service,
	.paused = full_paused,
};

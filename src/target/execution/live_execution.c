/* Running the threads of a live process. */
#include "src/target/execution/execution.h"

#include "src/target/execution/catch.h"
#include "src/target/target_private.h"

static const enum target_event_kind event_kinds[] = {
	[LIVE_NOTHING] = TARGET_NOTHING,
	[LIVE_STEPPED] = TARGET_STEPPED,
	[LIVE_BREAKPOINT] = TARGET_BREAKPOINT,
	[LIVE_WATCHPOINT] = TARGET_WATCHPOINT,
	[LIVE_SIGNAL] = TARGET_SIGNAL,
	[LIVE_INTERRUPTED] = TARGET_INTERRUPTED,
	[LIVE_LIMIT] = TARGET_LIMIT,
	[LIVE_EXEC] = TARGET_EXEC,
	[LIVE_NEW_THREAD] = TARGET_NEW_THREAD,
	[LIVE_THREAD_EXIT] = TARGET_THREAD_EXIT,
	[LIVE_FORK] = TARGET_FORK,
	[LIVE_FORKED] = TARGET_FORKED,
	[LIVE_VFORKED] = TARGET_VFORKED,
	[LIVE_VFORK_DONE] = TARGET_VFORK_DONE,
	[LIVE_SYSCALL_ENTRY] = TARGET_SYSCALL_ENTRY,
	[LIVE_SYSCALL_RETURN] = TARGET_SYSCALL_RETURN,
	[LIVE_RELEASED] = TARGET_RELEASED,
	[LIVE_EXITED] = TARGET_EXITED,
	[LIVE_KILLED] = TARGET_KILLED,
};

static struct bkt_error *resume(struct target *target, const struct resume_request *request)
{
	struct live_thread *thread = target_live_thread(target, request->thread_id);

	if (!thread)
		return NULL;
	target_record_like_parent(target);
	TRY(target_insert_deferred(target));
	timeline_grow(&target->timeline);
	target_discard_signal(target, thread->id);
	if (request->at_pc == SKIP_BREAKPOINT)
		live_skip_breakpoint(target->live, thread);
	live_resume(target->live, thread, request->single_step ? RESUME_STEP : RESUME_CONTINUE,
		    request->signal);
	if (request->at_pc == HIT_BREAKPOINT)
		live_unskip_breakpoint(target->live, thread);
	return NULL;
}

static bool is_running(const struct target *target, uint32_t id)
{
	const struct live_thread *thread = target_live_thread(target, id);

	return thread && thread->running;
}

static void interrupt(struct target *target, uint32_t id)
{
	struct live_thread *thread = target_live_thread(target, id);

	if (thread)
		live_interrupt(target->live, thread);
}

static struct bkt_error *stop_all(struct target *target)
{
	return target_has_process(target) ? live_stop_all(target->live) : NULL;
}

static struct bkt_error *update_tables(struct target *target, const struct target_event *event)
{
	switch (event->kind) {
	case TARGET_SIGNAL:
		return hash_map_put(&target->pending_signals, event->thread_id, event->value);
	case TARGET_THREAD_EXIT:
		target_discard_signal(target, event->thread_id);
		return NULL;
	case TARGET_EXEC:
	case TARGET_EXITED:
	case TARGET_KILLED:
		breakpoints_forget_raw(&target->breakpoints);
		return NULL;
	default:
		return NULL;
	}
}

static struct bkt_error *wait_for_event(struct target *target, struct pollfd *input, int timeout_ms,
					struct target_event *ret)
{
	struct live_event event;

	TRY(live_wait(target->live, input, input != NULL, timeout_ms, &event));
	*ret = (struct target_event){
		.kind = event_kinds[event.kind],
		.thread_id = event.thread_id,
		.tid = event.tid,
		.value = event.value,
		.address = event.address,
		.child = event.child,
	};
	return update_tables(target, ret);
}

const struct execution_ops live_execution_ops = {
	.resume = resume,
	.is_running = is_running,
	.interrupt = interrupt,
	.stop_all = stop_all,
	.wait = wait_for_event,
};

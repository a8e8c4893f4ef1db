/* Chooses the implementation that a thread runs through. */
#include "src/target/execution/execution.h"

#include "src/target/target_private.h"

enum {
	WAIT_MS = 100,
	/* One process can take another's wake-up, so with several we look often. */
	SHARED_WAIT_MS = 2,
};

/* The implementation that the running threads were resumed through. */
static const struct execution_ops *active_ops(const struct target *target)
{
	if (value_execution_ops.is_running(target, 0))
		return &value_execution_ops;
	return target->live && !target->replays.count ? &live_execution_ops
						      : &history_execution_ops;
}

bool target_resumes_live(const struct target *target, uint32_t id, enum direction direction)
{
	return direction == FORWARD && !target_thread_is_replaying(target, id) && !target->is_saved;
}

struct bkt_error *target_resume(struct target *target, const struct resume_request *request)
{
	if (target_thread_is_running(target, request->thread_id))
		return NULL;
	if (target_resumes_live(target, request->thread_id, request->direction))
		return live_execution_ops.resume(target, request);
	if (target_has_values(target))
		return value_execution_ops.resume(target, request);
	return history_execution_ops.resume(target, request);
}

bool target_thread_is_running(const struct target *target, uint32_t id)
{
	return active_ops(target)->is_running(target, id);
}

void target_interrupt(struct target *target, uint32_t id)
{
	active_ops(target)->interrupt(target, id);
}

struct bkt_error *target_stop_all(struct target *target)
{
	return active_ops(target)->stop_all(target);
}

struct bkt_error *target_wait(struct target *const *targets, size_t count, struct pollfd *input,
			      struct target_event *ret)
{
	*ret = (struct target_event){ TARGET_NOTHING };
	if (!count)
		poll(input, input != NULL, WAIT_MS);
	for (size_t i = 0; i < count && ret->kind == TARGET_NOTHING; i++) {
		TRY(active_ops(targets[i])
			    ->wait(targets[i], input, count == 1 ? WAIT_MS : SHARED_WAIT_MS, ret));
		ret->target = targets[i];
	}
	return NULL;
}

struct bkt_error *target_begin_call(struct target *target)
{
	struct replayer *replayer = NULL;

	if (target_shows_values(target))
		TRY(timeline_seek(&target->timeline, &replayer));
	if (!replayer)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "There are no values to call a function on.");
	target->timeline.is_diverted = true;
	return NULL;
}

void target_end_call(struct target *target)
{
	timeline_go(&target->timeline, timeline_now(&target->timeline));
}

void target_pass_signal(struct target *target, int signal, bool pass)
{
	target->passed_signals[signal] = pass;
	if (target_has_process(target))
		live_pass_signal(target->live, signal, pass);
}

int target_stop_signal(const struct target *target, uint32_t id)
{
	if (target->timeline.in_past)
		return 0;
	if (!target->is_saved)
		return (int)hash_map_get(&target->pending_signals, id);

	const struct trace_thread *thread = trace_find_thread(target->trace, id);
	return thread ? thread->signal : 0;
}

void target_discard_signal(struct target *target, uint32_t id)
{
	hash_map_remove(&target->pending_signals, id);
}

/* What ends a move in the same way, whether a process runs or a recording is replayed. */
#include "src/target/move/motion.h"

#include "src/target/raw_breakpoint.h"

bool motion_arrive(struct motion *motion, uint32_t thread, struct code_location location)
{
	struct breakpoint_table *table = &motion->target->breakpoints;
	struct breakpoint_hit hit = breakpoints_arrive(table, location);

	if (table->goal && thread == motion->thread && sites_find(table->goal, location))
		motion->is_at_goal = true;
	if (hit.number && motion->result->end != MOVE_AT_BREAKPOINT) {
		motion->result->end = MOVE_AT_BREAKPOINT;
		motion->result->hit = hit;
	}
	return hit.number;
}

static struct watched_value read_watched(struct target *target, uint32_t thread,
					 const struct breakpoint *watchpoint)
{
	struct watched_value value = { watchpoint->watch.size };

	if (state_read_memory(target_thread_state(target, thread), watchpoint->watch.address,
			      value.bytes, value.size) != value.size)
		value.size = 0;
	return value;
}

struct bkt_error *motion_prepare(struct motion *motion)
{
	struct target *target = motion->target;
	const thread_ids_vector *threads;

	for (int signal = 1; signal < NSIG; signal++) {
		struct signal_policy policy = target->signals[signal];

		target_pass_signal(target, signal, policy.pass && !policy.print);
	}
	vector_for_each(breakpoint, &target->breakpoints.list) {
		if (!breakpoint->enabled || !is_watchpoint(breakpoint))
			continue;
		/* The selected thread may have ended. */
		TRY(target_current_threads(target, &threads));
		breakpoint->watch.value = read_watched(
			target, threads->count ? threads->items[0].id : target->thread, breakpoint);
	}
	return target_insert_user_watchpoints(target);
}

void motion_end_with(struct motion *motion, enum move_end end, const struct target_event *event)
{
	motion->result->end = end;
	motion->result->value = event->value;
	if (event->thread_id)
		motion->target->thread = event->thread_id;
}

void motion_take_signal(struct motion *motion, const struct target_event *event)
{
	struct target *target = motion->target;
	struct signal_policy policy = target->signals[event->value];
	struct signal_text text = signal_text(event->value);

	if (policy.stop)
		motion_end_with(motion, MOVE_SIGNALLED, event);
	else if (policy.print)
		observer_notice(target->observer, "Program received signal %s, %s.", text.name,
				text.description);
}

/* One instruction can write to several, of which the event names one. */
void motion_take_access(struct motion *motion, const struct target_event *event)
{
	struct breakpoint_table *table = &motion->target->breakpoints;

	/* Backwards, so that the lowest number is reported. */
	for (size_t i = table->list.count; i-- > 0;) {
		struct breakpoint *watchpoint = &table->list.items[i];

		if (!watchpoint->enabled || !is_watchpoint(watchpoint))
			continue;

		struct watched_value value =
			read_watched(motion->target, event->thread_id, watchpoint);
		bool is_named = event->address - watchpoint->watch.address < watchpoint->watch.size;
		if ((is_named || !watched_values_equal(&value, &watchpoint->watch.value)) &&
		    watchpoint_trigger(watchpoint, &value, &motion->result->hit))
			motion_end_with(motion, MOVE_AT_BREAKPOINT, event);
	}
}

static size_t real_frame(const struct stack *stack, size_t index)
{
	while (index < stack->frames.count &&
	       stack->frames.items[index].kind == STACK_FRAME_INLINED)
		index++;
	return index;
}

/* It builds no more frames than it needs, because `finish N` comes here N times. */
struct bkt_error *motion_build_stack(struct motion *motion, size_t index, struct stack *stack)
{
	size_t callers = 1;

	do {
		TRY(stack_build(motion->target, index + 1 + callers, stack));
		callers *= 2;
	} while (stack->stop == STACK_HAS_MORE &&
		 real_frame(stack, index) + 1 >= stack->frames.count);
	return NULL;
}

static struct bkt_error *find_real_caller(struct motion *motion, size_t index,
					  struct caller_frame *ret, bool *found)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	TRY(motion_build_stack(motion, index, &stack));
	index = real_frame(&stack, index);
	*found = index + 1 < stack.frames.count;
	return *found ? motion->ops->find_caller(motion, &stack, index, ret) : NULL;
}

static struct bkt_error *seek_goal(struct motion *motion)
{
	struct caller_frame caller = { 0 };
	bool has_caller;

	TRY(find_real_caller(motion, motion->move.frame, &caller, &has_caller));
	for (bool is_deeper = true; is_deeper;) {
		struct caller_frame present = { 0 };

		motion->is_at_goal = false;
		TRY(has_caller ? motion->ops->step_out(motion, caller)
			       : motion->ops->proceed(motion));
		if (!motion->is_at_goal || motion->result->end != MOVE_DONE ||
		    motion->move.kind == MOVE_ADVANCE)
			break;
		TRY(find_real_caller(motion, 0, &present, &is_deeper));
		if (is_deeper && has_caller)
			is_deeper = present.level > caller.level || present.sp < caller.sp;
	}
	return NULL;
}

struct bkt_error *motion_run_to_goal(struct motion *motion)
{
	struct breakpoint_table *table = &motion->target->breakpoints;

	table->goal = motion->move.goal;

	struct bkt_error *error = seek_goal(motion);
	table->goal = NULL;
	return error;
}

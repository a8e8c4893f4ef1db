/* What ends a move in the same way, whether a process runs or a recording is replayed. */
#include "src/target/move/motion.h"

#include "src/target/raw_breakpoint.h"

bool motion_arrive(struct motion *motion, struct code_location location)
{
	struct breakpoint_hit hit = breakpoints_arrive(&motion->target->breakpoints, location);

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

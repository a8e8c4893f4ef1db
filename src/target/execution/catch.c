#include "src/target/execution/catch.h"

#include "src/syscall/syscall.h"
#include "src/target/program.h"
#include "src/target/target_private.h"

const char *target_syscall_name(uint32_t number)
{
	return syscall_info(number)->name;
}

bool target_find_syscall(const char *name, uint32_t *ret)
{
	for (*ret = 0; *ret < SYSCALL_NUMBER_LIMIT; ++*ret) {
		if (target_syscall_name(*ret) && strcmp(target_syscall_name(*ret), name) == 0)
			return true;
	}
	return false;
}

void target_catch_forks(struct target *target, bool forks, bool vforks)
{
	if (target_has_process(target))
		live_catch_forks(target->live, forks, vforks);
}

struct bkt_error *target_catch_syscalls(struct target *target, bool all, const u32_vector *numbers)
{
	return target_has_process(target) ? live_catch_syscalls(target->live, all, numbers) : NULL;
}

static bool is_set_for(const struct breakpoint *breakpoint, enum caught_event event)
{
	return breakpoint->kind == KIND_CATCHPOINT && breakpoint->enabled &&
	       breakpoint->catches.event == event;
}

struct bkt_error *target_insert_catchpoints(struct target *target)
{
	AUTO_VECTOR u32_vector numbers = { 0 };
	bool forks = target->follows_child;
	bool vforks = target->follows_child;
	bool all = false;

	vector_for_each(breakpoint, &target->breakpoints.list) {
		const u32_vector *syscalls = &breakpoint->catches.syscalls;

		forks |= is_set_for(breakpoint, CAUGHT_FORK);
		vforks |= is_set_for(breakpoint, CAUGHT_VFORK);
		if (!is_set_for(breakpoint, CAUGHT_SYSCALL))
			continue;
		all |= !syscalls->count;
		TRY(vector_append(&numbers, syscalls->items, syscalls->count));
	}
	target_catch_forks(target, forks, vforks);
	return target_catch_syscalls(target, all, &numbers);
}

static bool catches(const struct breakpoint *breakpoint, enum caught_event event, int number)
{
	if (!is_set_for(breakpoint, event == CAUGHT_SYSCALL_RETURN ? CAUGHT_SYSCALL : event))
		return false;
	vector_for_each(wanted, &breakpoint->catches.syscalls) {
		if (*wanted == (uint32_t)number)
			return true;
	}
	return !breakpoint->catches.syscalls.count;
}

struct breakpoint_hit target_hit_catchpoints(struct target *target, enum caught_event event,
					     int number)
{
	struct breakpoint_table *table = &target->breakpoints;
	struct breakpoint_hit hit = { .kind = KIND_CATCHPOINT, .event = event };

	/* Backwards, so that the lowest number is reported and deleting is safe. */
	for (size_t i = table->list.count; i-- > 0;) {
		struct breakpoint *catchpoint = &table->list.items[i];

		if (!catches(catchpoint, event, number))
			continue;
		catchpoint->hits++;
		if (event == CAUGHT_FORK || event == CAUGHT_VFORK)
			catchpoint->catches.last_child = number;
		if (event == CAUGHT_EXEC) {
			free(catchpoint->text);
			catchpoint->text = target_running_program(target);
		}
		if (catchpoint->ignore_count) {
			catchpoint->ignore_count--;
			continue;
		}
		hit.number = catchpoint->number;
		hit.temporary = catchpoint->temporary;
		if (catchpoint->temporary)
			breakpoints_delete(table, catchpoint);
	}
	return hit;
}

bool target_take_child(struct target *parent, struct target *child)
{
	struct live *forked = live_take_forked(parent->live);

	if (!forked)
		return false;
	child->settings = parent->settings;
	target_adopt_child(child, forked);
	return true;
}

static struct bkt_error *follow_child(struct target *target, struct live *child, const char *call)
{
	pid_t parent = target_pid(target);
	struct bkt_error *error = live_stop_all(target->live);

	observer_notice(target->observer, "[Attaching after process %d %s to child process %d]",
			parent, call, live_pid(child));
	if (!live_shares_memory(child))
		observer_notice(target->observer, "[Detaching after fork from parent process %d]",
				parent);
	if (target_has_recording(target))
		error = error_first(error, target_record_stop(target));

	live_switch_to_child(target->live, child);
	target->live = child;
	target->thread = live_thread_at(child, 0)->id;
	hash_map_deinit(&target->pending_signals);
	vector_for_each(raw, &target->breakpoints.raw)
		raw->is_deferred = true;
	return error;
}

struct bkt_error *target_follow_fork(struct target *target)
{
	struct live *child = target_has_process(target) ? live_take_forked(target->live) : NULL;

	if (!child)
		return NULL;

	const char *call = live_shares_memory(child) ? "vfork" : "fork";
	if (target->follows_child && live_is_alive(child))
		return follow_child(target, child, call);
	observer_notice(target->observer, "[Detaching after %s from child process %d]", call,
			live_pid(child));
	live_let_go(child);
	return NULL;
}

void target_record_like_parent(struct target *target)
{
	bool has_values;
	const struct source_info *source = live_take_parent_source(target->live, &has_values);

	if (!source)
		return;

	struct bkt_error *error = has_values ? target_record_values(target)
					     : target_record_start(target, source->name);
	if (error)
		observer_notice(target->observer, "Process %d is not being recorded: %s",
				target_pid(target), error->message);
	error_free(error);
}

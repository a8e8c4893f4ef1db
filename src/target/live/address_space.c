/* Breakpoints and watchpoints of a live process, and memory as it is without them. */
#include "src/target/live/live_private.h"

#include <inttypes.h>

void address_space_reset(struct address_space *space)
{
	space->breakpoints.count = 0;
	space->watchpoints.count = 0;
	space->vfork_children = 0;
	rseq_sections_forget(&space->rseq, 0, UINT64_MAX);
}

void address_space_deinit(struct address_space *space)
{
	vector_deinit(&space->breakpoints);
	vector_deinit(&space->watchpoints);
	rseq_sections_deinit(&space->rseq);
	code_map_deinit(&space->code);
}

struct live_breakpoint *live_find_breakpoint(const struct live *live, uint64_t address)
{
	vector_for_each(breakpoint, &live->space.breakpoints) {
		if (breakpoint->address == address)
			return breakpoint;
	}
	return NULL;
}

static bool source_sees_breakpoints(const struct live *live)
{
	return live->source && live->source->ops->breakpoint;
}

bool live_has_traps(const struct live *live)
{
	return live->space.breakpoints.count && !source_sees_breakpoints(live);
}

static bool wants_traps(const struct live *live)
{
	return live->alive && !source_sees_breakpoints(live) && !live->space.vfork_children;
}

static struct bkt_error *insert_trap(struct live *live, struct live_breakpoint *breakpoint)
{
	if (breakpoint->in_memory)
		return NULL;

	process_read(&live->process, breakpoint->address, breakpoint->saved, host.trap.size);
	/* Set first, so that emergency.c misses no trap. */
	breakpoint->in_memory = true;

	struct bkt_error *error =
		process_write(&live->process, breakpoint->address, host.trap.bytes, host.trap.size);
	breakpoint->in_memory = !error;
	return error;
}

/* The code may have been unmapped or replaced since the trap was put there. */
static void restore_code(const struct process *process, const struct live_breakpoint *breakpoint)
{
	uint8_t code[MAX_HOST_INSN_SIZE];
	size_t size = process_read(process, breakpoint->address, code, host.trap.size);

	if (size == host.trap.size && memcmp(code, host.trap.bytes, size) == 0)
		error_free(process_write(process, breakpoint->address, breakpoint->saved, size));
}

void live_remove_trap(struct live *live, struct live_breakpoint *breakpoint)
{
	if (breakpoint->in_memory)
		restore_code(&live->process, breakpoint);
	breakpoint->in_memory = false;
}

void live_update_traps(struct live *live)
{
	vector_for_each(breakpoint, &live->space.breakpoints) {
		if (wants_traps(live))
			error_free(insert_trap(live, breakpoint));
		else
			live_remove_trap(live, breakpoint);
	}
}

void live_clean_child(struct live *live, struct process *child)
{
	if (!live->space.breakpoints.count || !wants_traps(live))
		return;

	error_free(process_reopen_memory(child));
	vector_for_each(breakpoint, &live->space.breakpoints)
		restore_code(child, breakpoint);
}

static struct bkt_error *add_breakpoint(struct live *live, uint64_t address)
{
	struct live_breakpoint breakpoint = { .address = address };

	if (process_read(&live->process, address, breakpoint.saved, host.trap.size) <
	    host.trap.size)
		return error_new(BKT_ERROR_INVALID, "Cannot access memory at address 0x%" PRIx64,
				 address);
	TRY(vector_reserve(&live->space.breakpoints, live->space.breakpoints.count + 1));
	if (source_sees_breakpoints(live))
		TRY(live->source->ops->breakpoint(live->source, address, true));
	else if (wants_traps(live))
		TRY(insert_trap(live, &breakpoint));
	return vector_push(&live->space.breakpoints, breakpoint);
}

struct bkt_error *live_hold_breakpoint(struct live *live, uint64_t address, bool is_internal)
{
	if (!live_find_breakpoint(live, address))
		TRY(add_breakpoint(live, address));

	struct live_breakpoint *breakpoint = live_find_breakpoint(live, address);
	if (is_internal)
		breakpoint->internal_users++;
	else
		breakpoint->users++;
	return NULL;
}

void live_release_breakpoint(struct live *live, uint64_t address, bool is_internal)
{
	struct live_breakpoint *breakpoint = live_find_breakpoint(live, address);
	if (!breakpoint)
		return;

	unsigned *count = is_internal ? &breakpoint->internal_users : &breakpoint->users;
	if (*count)
		--*count;
	if (breakpoint->users || breakpoint->internal_users)
		return;

	live_remove_trap(live, breakpoint);
	if (source_sees_breakpoints(live))
		error_free(live->source->ops->breakpoint(live->source, address, false));
	vector_remove(&live->space.breakpoints, breakpoint - live->space.breakpoints.items, 1);
}

struct bkt_error *live_insert_breakpoint(struct live *live, uint64_t address)
{
	return live_hold_breakpoint(live, address, false);
}

struct bkt_error *live_remove_breakpoint(struct live *live, uint64_t address)
{
	live_release_breakpoint(live, address, false);
	return NULL;
}

/* Each thread takes the new set when it next goes on. */
static struct bkt_error *publish_watchpoints(struct live *live)
{
	vector_for_each(thread, &live->threads)
		(*thread)->watchpoints_changed = true;
	return live_pause(live);
}

struct bkt_error *live_insert_watchpoint(struct live *live, struct watchpoint watch)
{
	TRY(live_pause(live));
	if (!live->threads.count)
		return error_new(BKT_ERROR_INVALID, "The program is not being run.");
	TRY(vector_push(&live->space.watchpoints, watch));

	struct task *task = live_usable_task(live) ?: live->threads.items[0]->task;
	struct bkt_error *error = host_set_watchpoints(task, live->space.watchpoints.items,
						       live->space.watchpoints.count);
	if (error)
		live->space.watchpoints.count--;
	return error_first(error, publish_watchpoints(live));
}

struct bkt_error *live_remove_watchpoint(struct live *live, struct watchpoint watch)
{
	for (size_t i = 0; i < live->space.watchpoints.count; i++) {
		const struct watchpoint *set = &live->space.watchpoints.items[i];

		if (set->kind == watch.kind && set->address == watch.address &&
		    set->size == watch.size) {
			vector_remove(&live->space.watchpoints, i, 1);
			return publish_watchpoints(live);
		}
	}
	return NULL;
}

size_t live_read_memory(struct live *live, uint64_t address, void *buffer, size_t size)
{
	size = process_read(&live->process, address, buffer, size);
	vector_for_each(breakpoint, &live->space.breakpoints) {
		for (size_t i = 0; breakpoint->in_memory && i < host.trap.size; i++) {
			uint64_t offset = breakpoint->address + i - address;

			if (offset < size && ((uint8_t *)buffer)[offset] == host.trap.bytes[i])
				((uint8_t *)buffer)[offset] = breakpoint->saved[i];
		}
	}
	return size;
}

struct bkt_error *live_write_memory(struct live *live, uint64_t address, const void *buffer,
				    size_t size)
{
	vector_for_each(breakpoint, &live->space.breakpoints) {
		if (breakpoint->address + host.trap.size > address &&
		    breakpoint->address < address + size)
			live_remove_trap(live, breakpoint);
	}

	struct bkt_error *error = process_write(&live->process, address, buffer, size);
	live_update_traps(live);
	if (live->source && live->source->ops->memory_changed)
		live->source->ops->memory_changed(live->source, address, size);
	return error;
}

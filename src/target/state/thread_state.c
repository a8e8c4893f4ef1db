#include "src/target/state/thread_state.h"

#include <inttypes.h>

#include "src/target/target_private.h"

static bool is_in_process(const struct target *target, uint32_t id)
{
	if (!target_has_recording(target))
		return target_has_process(target);
	return target_live_thread(target, id) && !target_thread_is_replaying(target, id);
}

static const struct thread_state_ops *choose_ops(struct target *target, uint32_t id)
{
	enum presence presence = THREAD_ENDED;
	uint64_t number;

	if (is_in_process(target, id))
		return &live_state_ops;
	if (target_shows_values(target))
		error_free(timeline_position(&target->timeline, id, &presence, &number));
	return presence == THREAD_PRESENT ? &value_state_ops : &history_state_ops;
}

struct thread_state target_thread_state(struct target *target, uint32_t id)
{
	return (struct thread_state){ choose_ops(target, id), target, id };
}

struct thread_state target_past_state(struct target *target, uint32_t id, uint64_t number)
{
	return (struct thread_state){ &history_state_ops, target, id, number };
}

static uint64_t register_value(struct thread_state state, unsigned index)
{
	struct registers registers = { 0 };

	error_free(state_get_registers(state, &registers));
	return registers.known >> index & 1 ? registers.values[index] : 0;
}

uint64_t state_pc(struct thread_state state)
{
	return register_value(state, arch_of(state.target->trace->isa)->pc_register);
}

uint64_t state_sp(struct thread_state state)
{
	return register_value(state, arch_of(state.target->trace->isa)->sp_register);
}

struct bkt_error *state_read_exactly(struct thread_state state, uint64_t address, void *buffer,
				     size_t size)
{
	if (state_read_memory(state, address, buffer, size) == size)
		return NULL;
	return error_new(BKT_ERROR_INVALID, "Cannot access memory at address 0x%" PRIx64, address);
}

bool state_is_unrecorded(struct thread_state state, uint64_t address)
{
	return state.ops == &value_state_ops && state_has_values(state) &&
	       timeline_is_readable(&state.target->timeline, address);
}

mapping_id state_mapping_at(struct thread_state state, uint64_t address)
{
	struct code_location location = { 0 };

	if (state.ops->get_space && state_has_values(state))
		return space_mapping_at(state_space(state), address);
	error_free(state_locate(state, &location));
	if (location.mapping && location.address == address)
		return location.mapping;
	return target_mapping_from(state.target, location.mapping, address);
}

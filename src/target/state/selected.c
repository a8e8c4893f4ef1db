/* The selected thread's state, and the mappings as it sees them. */
#include "src/target/recorded_code.h"
#include "src/target/state/history_state.h"

static struct thread_state selected(struct target *target)
{
	return target_thread_state(target, target->thread);
}

struct bkt_error *target_code_location(struct target *target, struct code_location *ret)
{
	return state_locate(selected(target), ret);
}

enum isa target_isa(struct target *target)
{
	struct thread_state state = selected(target);
	struct entry entry = { .kind = ENTRY_NOTHING };

	if (state.ops == &history_state_ops)
		error_free(state_recorded_entry(state, &entry));
	return entry.kind == ENTRY_INSN ? entry.isa : target->trace->isa;
}

struct bkt_error *target_registers(struct target *target, struct registers *ret)
{
	return state_get_registers(selected(target), ret);
}

static bool mapping_covers(const struct target *target, mapping_id id, uint64_t address)
{
	struct mapping mapping = image_mapping(target->trace->image, id);

	if (!mapping.module)
		return false;

	struct module_header header = module_header(mapping.module);
	uint64_t own_address = address - mapping.bias;

	return own_address >= header.start && own_address < header.end;
}

mapping_id target_mapping_from(const struct target *target, mapping_id from, uint64_t address)
{
	if (mapping_covers(target, from, address))
		return from;
	return space_mapping_at(&target->trace->space, address);
}

bool target_is_loaded(const struct target *target, mapping_id mapping)
{
	vector_for_each(range, &target->trace->space.ranges) {
		if (range->mapping == mapping)
			return true;
	}
	return false;
}

mapping_id target_unloaded_mapping_at(const struct target *target, uint64_t address)
{
	for (mapping_id id = image_mapping_count(target->trace->image); id-- > 1;) {
		if (mapping_covers(target, id, address) && !target_is_loaded(target, id))
			return id;
	}
	return 0;
}

mapping_id target_mapping_at(struct target *target, uint64_t address)
{
	return state_mapping_at(selected(target), address);
}

bool target_memory_is_unavailable(struct target *target, uint64_t address)
{
	struct thread_state state = selected(target);

	if (state.ops == &value_state_ops && state_has_values(state))
		return state_is_unrecorded(state, address);
	if (target_has_process(target) && target->replay_reads_live_memory)
		return false;
	return target_has_recording(target) && !state_has_values(state);
}

uint64_t target_next_recorded_code(struct target *target, uint64_t address)
{
	struct code_location location = { address, target_mapping_at(target, address) };
	uint64_t next;

	recorded_code_read(target->trace, location, NULL, 0, &next);
	return next;
}

size_t target_read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	return state_read_memory(selected(target), address, buffer, size);
}

struct bkt_error *target_use_final_memory(struct target *target)
{
	return final_memory_create(target->trace, &target->final_memory);
}

struct bkt_error *target_hide_inlines(struct target *target)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	struct code_location location = { 0 };

	target->hidden_inlines = 0;
	error_free(target_code_location(target, &location));
	if (location.mapping)
		TRY(image_inlined_at(target->trace->image, location.mapping, location.address,
				     &calls));
	vector_for_each(call, &calls) {
		if (call->entry != location.address && call->start != location.address)
			break;
		target->hidden_inlines++;
	}
	return NULL;
}

#include "src/replayer/cache/probe_code.h"

#include <limits.h>

#include "src/replayer/sandbox/runtime.h"

_Static_assert((AREA_PROBES_END - AREA_PROBES) % sizeof(struct probe_record) == 0,
	       "the offset of the next record must come to 0");

void probe_set_deinit(struct probe_set *set)
{
	vector_deinit(&set->list);
	hash_map_deinit(&set->indices);
}

bool probe_set_equals(const struct probe_set *set, const struct probe *probes, size_t count)
{
	for (size_t i = 0; i < MIN(count, set->list.count); i++) {
		const struct probe *own = &set->list.items[i];

		if (own->address != probes[i].address ||
		    memcmp(own->registers, probes[i].registers, sizeof(own->registers)) != 0)
			return false;
	}
	return count == set->list.count;
}

struct bkt_error *probe_set_assign(struct probe_set *set, const struct probe *probes, size_t count)
{
	probe_set_deinit(set);
	for (size_t i = 0; i < count; i++) {
		TRY(vector_push(&set->list, probes[i]));
		TRY(hash_map_put(&set->indices, probes[i].address, set->list.count));
	}
	return NULL;
}

const struct probe *probe_set_find(const struct probe_set *set, uint64_t address)
{
	uint64_t index = set ? hash_map_get(&set->indices, address) : 0;

	return index ? &set->list.items[index - 1] : NULL;
}

void probe_set_begin(struct probe_set *set, size_t interval)
{
	set->is_listening = set->listener;
	if (set->listener)
		set->listener->begin(set->listener->context, interval);
}

void probe_set_end(struct probe_set *set, bool is_whole)
{
	set->is_listening = false;
	if (set->listener)
		set->listener->end(set->listener->context, is_whole);
}

struct bkt_error *probe_set_report(const struct probe_set *set, const struct probe_record *record,
				   uint32_t thread, uint64_t end_time)
{
	struct probe_hit hit = {
		.probe = record->label >> CHAR_BIT,
		.thread = thread,
		.time = end_time - record->countdown - (uint8_t)record->label,
		.sp = record->sp,
	};

	if (hit.probe >= set->list.count)
		return error_new(BKT_ERROR_BAD_DATA, "the replay has overwritten its own records");
	memcpy(hit.values, record->values, sizeof(hit.values));
	return set->listener->hit(set->listener->context, &hit);
}

/* OPCODE between REG and the field at OFFSET of the record that rcx leads to. */
static void put_field(struct code_buffer *out, uint8_t opcode, unsigned reg, size_t offset)
{
	PUT(out, PREFIX_GS, REX_W | (reg >= R8 ? REX_R : 0), opcode,
	    modrm(MODE_DISPLACEMENT_32, reg, RCX));
	put_32(out, AREA_PROBES_END + offset);
}

static void put_slot_in_field(struct code_buffer *out, uint32_t slot, size_t offset)
{
	put_slot(out, OPCODE_LOAD, RAX, slot);
	put_field(out, OPCODE_STORE, RAX, offset);
}

void put_probe_record(struct code_buffer *out, const struct probe_set *set,
		      const struct probe *probe, uint8_t pending)
{
	static const uint32_t slots[NO_REGISTER] = {
		[RCX] = SLOT_SPILL, [R10] = SLOT_R10, [R11] = SLOT_R11
	};
	const size_t rax = offsetof(struct probe_record, rax);

	put_field(out, OPCODE_STORE_IMMEDIATE, 0, offsetof(struct probe_record, label));
	put_32(out, (probe - set->list.items) << CHAR_BIT | pending);
	put_field(out, OPCODE_STORE, R11, offsetof(struct probe_record, countdown));
	put_field(out, OPCODE_STORE, RSP, offsetof(struct probe_record, sp));
	put_field(out, OPCODE_STORE, RAX, rax);
	for (size_t i = 0; i < PROBE_REGISTERS; i++) {
		size_t offset = offsetof(struct probe_record, values) + i * sizeof(uint64_t);
		enum x86_register reg = probe->registers[i];

		if (reg == RCX || reg == R10 || reg == R11) {
			put_slot_in_field(out, slots[reg], offset);
			put_field(out, OPCODE_LOAD, RAX, rax);
		} else {
			put_field(out, OPCODE_STORE, reg, offset);
		}
	}
	put_slot_in_field(out, SLOT_OPERATION, offsetof(struct probe_record, operation));
	put_field(out, OPCODE_LOAD, RAX, rax);
	put_add(out, RCX, sizeof(struct probe_record));
	put_slot(out, OPCODE_STORE, RCX, SLOT_PROBE_OFFSET);
}

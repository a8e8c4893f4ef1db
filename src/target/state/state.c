/* Registers and memory of the selected thread: live, or as far as the history knows them. */
#include "src/target/target.h"

static struct live_thread *present_thread(const struct target *target)
{
	return target_is_replaying(target) ? NULL : target_live_thread(target);
}

struct bkt_error *target_known_entry(struct cursor *cursor, struct entry *ret)
{
	struct history_stats stats = history_stats(cursor->history);

	for (;; cursor->number--) {
		TRY(cursor_read(*cursor, ret));
		if (ret->kind == ENTRY_INSN)
			return NULL;
		if (cursor->number <= stats.first)
			return error_new(
				BKT_ERROR_NOT_FOUND,
				"No stack: this thread's history has no instruction here.");
	}
}

static struct bkt_error *recorded_entry(struct target *target, struct entry *ret)
{
	struct cursor cursor;

	if (!target_has_recording(target))
		return error_new(BKT_ERROR_NOT_FOUND, "No stack.");
	TRY(target_cursor(target, &cursor));
	return target_known_entry(&cursor, ret);
}

struct bkt_error *target_code_location(struct target *target, struct code_location *ret)
{
	struct live_thread *thread = present_thread(target);
	struct entry entry = { 0 };

	if (thread) {
		TRY(live_update_space(target->live));
		ret->address = live_pc(target->live, thread);
		ret->mapping = space_mapping_at(&target->trace->space, ret->address);
		return NULL;
	}
	TRY(recorded_entry(target, &entry));
	*ret = (struct code_location){ entry.address, entry.mapping };
	return NULL;
}

enum isa target_isa(struct target *target)
{
	struct entry entry = { .kind = ENTRY_NOTHING };

	if (!present_thread(target))
		error_free(recorded_entry(target, &entry));
	return entry.kind == ENTRY_INSN ? entry.isa : target->trace->isa;
}

struct bkt_error *target_registers(struct target *target, struct registers *ret)
{
	struct live_thread *thread = present_thread(target);
	struct code_location location;

	*ret = (struct registers){ 0 };
	if (thread) {
		live_get_registers(target->live, thread, ret);
		return NULL;
	}
	if (!target_has_recording(target))
		return error_new(BKT_ERROR_INVALID, "The program has no registers now.");

	unsigned pc = arch_of(target->trace->isa)->pc_register;
	const struct trace_thread *record = trace_find_thread(target->trace, target->thread);
	if (record && !target_is_replaying(target))
		*ret = record->registers;
	if (ret->known >> pc & 1)
		return NULL;
	TRY(target_code_location(target, &location));
	ret->values[pc] = location.address;
	ret->known |= (uint64_t)1 << pc;
	return NULL;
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
	struct code_location location = { 0 };

	error_free(target_code_location(target, &location));
	if (location.mapping && location.address == address)
		return location.mapping;
	return target_mapping_from(target, location.mapping, address);
}

bool target_memory_is_past(const struct target *target)
{
	if (target_has_process(target) && target->replay_reads_live_memory)
		return false;
	return target_has_recording(target) && !present_thread(target);
}

/* A saved trace has only the code that ran. Generated code may have had several versions. */
static size_t read_recorded_code(const struct trace *trace, struct code_location location,
				 uint8_t *buffer, size_t size, uint64_t *next)
{
	const struct module *module = image_mapping(trace->image, location.mapping).module;
	size_t done = 0;

	*next = UINT64_MAX;
	if (!module || module_kind(module) == MODULE_GENERATED)
		return 0;
	for (run_id id = 1; id < run_table_end(trace->runs); id++) {
		if (run_table_is_mark(trace->runs, id))
			continue;

		struct run run = run_table_run(trace->runs, id);
		uint64_t offset = location.address - run.address;
		size_t length = 0;

		if (run.mapping != location.mapping)
			continue;
		if (run.address > location.address)
			*next = MIN(*next, run.address);
		for (uint32_t i = 0; run.address <= location.address && i < run.count; i++)
			length += run.sizes[i];
		if (offset < length && MIN(length - offset, size) > done) {
			done = MIN(length - offset, size);
			memcpy(buffer, run.code + offset, done);
		}
	}
	return done;
}

uint64_t target_next_recorded_code(struct target *target, uint64_t address)
{
	struct code_location location = { address, target_mapping_at(target, address) };
	uint64_t next;

	read_recorded_code(target->trace, location, NULL, 0, &next);
	return next;
}

static size_t read_past_memory(struct target *target, uint64_t address, uint8_t *buffer,
			       size_t size)
{
	struct image *image = target->trace->image;
	mapping_id mapping = target_mapping_at(target, address);
	struct entry entry = { 0 };
	size_t fixed = 0;
	uint64_t next;

	while (fixed < size && image_is_read_only(image, mapping, address + fixed))
		fixed++;
	size_t done = image_read(image, mapping, address, buffer, fixed);
	if (!done && target->is_saved)
		done = read_recorded_code(target->trace, (struct code_location){ address, mapping },
					  buffer, size, &next);

	/* The history knows the instruction itself, even in code that is gone or has changed. */
	error_free(recorded_entry(target, &entry));
	uint64_t offset = address - entry.address;
	if (entry.kind != ENTRY_INSN || offset >= entry.size)
		return done;

	size_t known = MIN(size, entry.size - offset);
	memcpy(buffer, entry.code + offset, known);
	return MAX(done, known);
}

size_t target_read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	if (target_memory_is_past(target))
		return read_past_memory(target, address, buffer, size);
	if (target_has_process(target))
		return live_read_memory(target->live, address, buffer, size);

	/* What a program that has ended could write is no longer what its file says. */
	struct image *image = target->trace->image;
	mapping_id mapping = space_mapping_at(&target->trace->space, address);
	if (target->live && !image_is_read_only(image, mapping, address))
		return 0;
	return image_read(image, mapping, address, buffer, size);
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

/*
 * The state of a thread as far as its history tells it: the PC, memory that cannot have changed,
 * and at the end of the history the general registers. Nothing can be written.
 */
#include "src/target/state/history_state.h"

#include "src/target/recorded_code.h"
#include "src/target/target_private.h"

struct bkt_error *target_known_entry(struct cursor *cursor, struct entry *ret)
{
	for (;; cursor->number--) {
		TRY(cursor_read(*cursor, ret));
		if (ret->kind == ENTRY_INSN)
			return NULL;
		if (cursor->number <= history_stats(cursor->history).first)
			return error_new(
				BKT_ERROR_NOT_FOUND,
				"No stack: this thread's history has no instruction here.");
	}
}

static struct bkt_error *find_cursor(struct thread_state state, struct cursor *ret)
{
	TRY(target_thread_cursor(state.target, state.id, ret));
	ret->number = state.number ?: ret->number;
	return NULL;
}

struct bkt_error *state_recorded_entry(struct thread_state state, struct entry *ret)
{
	struct cursor cursor;

	if (!target_has_recording(state.target))
		return error_new(BKT_ERROR_NOT_FOUND, "No stack.");
	TRY(find_cursor(state, &cursor));
	return target_known_entry(&cursor, ret);
}

static struct bkt_error *locate(struct thread_state state, struct code_location *ret)
{
	struct entry entry = { 0 };

	TRY(state_recorded_entry(state, &entry));
	*ret = (struct code_location){ entry.address, entry.mapping };
	return NULL;
}

static struct bkt_error *get_registers(struct thread_state state, struct registers *ret)
{
	const struct trace *trace = state.target->trace;
	struct cursor cursor;
	struct entry entry;

	*ret = (struct registers){ 0 };
	if (!target_has_recording(state.target))
		return error_new(BKT_ERROR_INVALID, "The program has no registers now.");
	TRY(find_cursor(state, &cursor));
	if (cursor.number == history_end_number(cursor.history))
		*ret = trace_find_thread(trace, state.id)->registers;

	unsigned pc = arch_of(trace->isa)->pc_register;
	if (ret->known >> pc & 1)
		return NULL;
	TRY(target_known_entry(&cursor, &entry));
	ret->values[pc] = entry.address;
	ret->known |= (uint64_t)1 << pc;
	return NULL;
}

/* The thread sees the libraries of its own time, which may be unloaded by now. */
static size_t read_at_position(struct thread_state state, uint64_t address, uint8_t *buffer,
			       size_t size)
{
	const struct trace *trace = state.target->trace;
	struct code_location location = { address, state_mapping_at(state, address) };
	struct entry entry = { 0 };
	size_t fixed = 0;
	uint64_t next;

	while (fixed < size && image_is_read_only(trace->image, location.mapping, address + fixed))
		fixed++;
	size_t done = image_read(trace->image, location.mapping, address, buffer, fixed);
	if (!done && state.target->is_saved)
		done = recorded_code_read(trace, location, buffer, size, &next);

	/* The history knows the instruction itself, even in code that is gone or has changed. */
	error_free(state_recorded_entry(state, &entry));
	uint64_t offset = address - entry.address;
	if (entry.kind != ENTRY_INSN || offset >= entry.size)
		return done;

	size_t known = MIN(size, entry.size - offset);
	memcpy(buffer, entry.code + offset, known);
	return MAX(done, known);
}

/* Once a program has run, its writable memory is no longer what its file says. */
static size_t read_program_file(const struct target *target, uint64_t address, void *buffer,
				size_t size)
{
	struct image *image = target->trace->image;
	mapping_id mapping = space_mapping_at(&target->trace->space, address);

	if (target_has_started(target) && !image_is_read_only(image, mapping, address))
		return 0;
	return image_read(image, mapping, address, buffer, size);
}

static size_t read_memory(struct thread_state state, uint64_t address, void *buffer, size_t size)
{
	struct target *target = state.target;

	if (target_has_process(target) && target->replay_reads_live_memory)
		return live_read_memory(target->live, address, buffer, size);
	if (!target_has_recording(target))
		return read_program_file(target, address, buffer, size);
	if (target->final_memory)
		return final_memory_read(target->final_memory, address, buffer, size);
	return read_at_position(state, address, buffer, size);
}

static struct bkt_error *not_recorded(void)
{
	return error_new(BKT_ERROR_UNSUPPORTED, "The history does not hold that.");
}

static struct bkt_error *read_only(void)
{
	return error_new(BKT_ERROR_UNSUPPORTED, "The past cannot be changed.");
}

static struct bkt_error *get_regset(struct thread_state state, unsigned note_type, void *buffer,
				    size_t *size)
{
	return not_recorded();
}

static struct bkt_error *set_regset(struct thread_state state, unsigned note_type,
				    const void *buffer, size_t size)
{
	return read_only();
}

static struct bkt_error *write_memory(struct thread_state state, uint64_t address,
				      const void *buffer, size_t size)
{
	return read_only();
}

static struct bkt_error *get_siginfo(struct thread_state state, siginfo_t *ret)
{
	return not_recorded();
}

static struct bkt_error *set_siginfo(struct thread_state state, const siginfo_t *info)
{
	return read_only();
}

static bool has_values(struct thread_state state)
{
	return false;
}

const struct thread_state_ops history_state_ops = {
	.has_values = has_values,
	.locate = locate,
	.get_registers = get_registers,
	.get_regset = get_regset,
	.set_regset = set_regset,
	.read_memory = read_memory,
	.write_memory = write_memory,
	.get_siginfo = get_siginfo,
	.set_siginfo = set_siginfo,
};

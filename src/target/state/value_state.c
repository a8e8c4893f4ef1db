/*
 * The state of a thread in a full recording, from the replayer. Where values are lost, it is what
 * the history tells. Only the copy on which a debugger calls a function can be written.
 */
#include "src/target/state/thread_state.h"

#include <elf.h>

#include "src/replayer/replayer.h"
#include "src/target/target_private.h"

enum {
	NOT_KEPT = -1, /* orig_rax, which only the kernel uses. */
};

/* For each word of x86-64's NT_PRSTATUS, its index in struct registers. */
static const int status_words[] = {
	15, 14,       13, 12, 6,  1, 11, 10, 9,  8,  0,  2,  3,  4,
	5,  NOT_KEPT, 16, 18, 17, 7, 19, 24, 25, 20, 21, 22, 23,
};

static struct timeline *timeline_of(struct thread_state state)
{
	return &state.target->timeline;
}

static struct thread_state from_history(struct thread_state state)
{
	state.ops = &history_state_ops;
	return state;
}

/* NULL where there are no values. */
static struct replayer *replayer_of(struct thread_state state)
{
	struct replayer *replayer;

	error_free(timeline_seek(timeline_of(state), &replayer));
	return replayer;
}

static bool has_values(struct thread_state state)
{
	return replayer_of(state);
}

static const struct space *get_space(struct thread_state state)
{
	return timeline_space(timeline_of(state));
}

static struct bkt_error *get_registers(struct thread_state state, struct registers *ret)
{
	struct full_registers registers;
	struct replayer *replayer;

	TRY(timeline_seek(timeline_of(state), &replayer));
	if (!replayer)
		return state_get_registers(from_history(state), ret);
	TRY(replayer_registers(replayer, state.id, &registers));
	*ret = registers.general;
	return NULL;
}

/* A thread that waits for its turn may get a signal before the next instruction of its history. */
static struct bkt_error *locate(struct thread_state state, struct code_location *ret)
{
	struct timeline *timeline = timeline_of(state);
	uint32_t running;

	TRY(timeline_running_thread(timeline, &running));
	if (running == state.id && timeline->in_past && !timeline->is_diverted)
		return state_locate(from_history(state), ret);
	if (!has_values(state))
		return state_locate(from_history(state), ret);

	struct registers registers;
	TRY(get_registers(state, &registers));
	ret->address = registers.values[arch_of(ISA_X86_64)->pc_register];
	ret->mapping = space_mapping_at(get_space(state), ret->address);
	return NULL;
}

static struct bkt_error *get_regset(struct thread_state state, unsigned note_type, void *buffer,
				    size_t *size)
{
	uint64_t words[ARRAY_SIZE(status_words)];
	struct byte_span set = { (const uint8_t *)words, sizeof(words) };
	struct replayer *replayer = replayer_of(state);
	struct full_registers registers;

	if (!replayer || (note_type != NT_PRSTATUS && note_type != NT_X86_XSTATE))
		return state_get_regset(from_history(state), note_type, buffer, size);
	TRY(replayer_registers(replayer, state.id, &registers));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = status_words[i] == NOT_KEPT ? UINT64_MAX
						       : registers.general.values[status_words[i]];
	if (note_type == NT_X86_XSTATE)
		set = registers.xstate;
	*size = MIN(*size, set.size);
	if (*size)
		memcpy(buffer, set.bytes, *size);
	return NULL;
}

static struct bkt_error *set_regset(struct thread_state state, unsigned note_type,
				    const void *buffer, size_t size)
{
	struct timeline *timeline = timeline_of(state);
	struct full_registers registers;

	if (!timeline->is_diverted || (note_type != NT_PRSTATUS && note_type != NT_X86_XSTATE))
		return state_set_regset(from_history(state), note_type, buffer, size);
	TRY(replayer_registers(timeline->replayer, state.id, &registers));
	registers.xstate = (struct byte_span){ buffer, note_type == NT_X86_XSTATE ? size : 0 };
	for (size_t i = 0; note_type == NT_PRSTATUS && i < ARRAY_SIZE(status_words); i++) {
		if (status_words[i] != NOT_KEPT && (i + 1) * sizeof(uint64_t) <= size)
			memcpy(&registers.general.values[status_words[i]],
			       (const uint8_t *)buffer + i * sizeof(uint64_t), sizeof(uint64_t));
	}
	return replayer_set_registers(timeline->replayer, state.id, &registers);
}

/* A page that the program never touched is not recorded, but its file may still be at hand. */
static size_t read_untouched(struct thread_state state, uint64_t address, uint8_t *buffer,
			     size_t size)
{
	struct image *image = state.target->trace->image;
	const struct space_range *range = space_find(get_space(state), address);

	size = MIN(size, RECORDED_PAGE_SIZE - address % RECORDED_PAGE_SIZE);
	if (!range || range->changing || !image_is_read_only(image, range->mapping, address))
		return 0;
	return image_read(image, range->mapping, address, buffer, size);
}

static size_t read_memory(struct thread_state state, uint64_t address, void *buffer, size_t size)
{
	struct replayer *replayer = replayer_of(state);
	uint8_t *bytes = buffer;
	size_t done = 0;

	if (!replayer)
		return state_read_memory(from_history(state), address, buffer, size);
	for (size_t piece = 1; piece && done < size; done += piece)
		piece = replayer_read_memory(replayer, address + done, bytes + done, size - done)
				?: read_untouched(state, address + done, bytes + done, size - done);
	return done;
}

static struct bkt_error *write_memory(struct thread_state state, uint64_t address,
				      const void *buffer, size_t size)
{
	struct timeline *timeline = timeline_of(state);

	if (!size)
		return NULL;
	if (!timeline->is_diverted)
		return state_write_memory(from_history(state), address, buffer, size);
	return replayer_write_memory(timeline->replayer, address, buffer, size);
}

static struct bkt_error *get_siginfo(struct thread_state state, siginfo_t *ret)
{
	struct replayer *replayer = replayer_of(state);

	_Static_assert(sizeof(*ret) == RECORDED_SIGINFO_SIZE, "a recording holds a whole siginfo");
	if (!replayer)
		return state_get_siginfo(from_history(state), ret);
	return replayer_siginfo(replayer, state.id, (uint8_t *)ret);
}

static struct bkt_error *set_siginfo(struct thread_state state, const siginfo_t *info)
{
	return state_set_siginfo(from_history(state), info);
}

const struct thread_state_ops value_state_ops = {
	.has_values = has_values,
	.get_space = get_space,
	.locate = locate,
	.get_registers = get_registers,
	.get_regset = get_regset,
	.set_regset = set_regset,
	.read_memory = read_memory,
	.write_memory = write_memory,
	.get_siginfo = get_siginfo,
	.set_siginfo = set_siginfo,
};

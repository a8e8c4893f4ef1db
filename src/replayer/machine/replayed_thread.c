#include "src/replayer/machine/replayed_thread.h"

#include <asm/processor-flags.h>
#include <inttypes.h>

#include "src/replayer/sandbox/runtime.h"

/* The flags that the replay process runs with. Only events change the others. */
#define RUNNING_FLAGS                                                                              \
	(X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF | X86_EFLAGS_SF |           \
	 X86_EFLAGS_DF | X86_EFLAGS_OF | X86_EFLAGS_NT | X86_EFLAGS_ID)

/* For each word of a context, its place in struct registers. */
static const uint8_t context_order[] = {
	0, 2, 3, 1, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, REGISTER_PC,
};

static size_t place_of(const replayed_thread_vector *threads, uint32_t id)
{
	return vector_partition(thread, threads, thread->id < id);
}

struct replayed_thread *find_replayed_thread(const replayed_thread_vector *threads, uint32_t id)
{
	size_t index = place_of(threads, id);

	return index < threads->count && threads->items[index].id == id ? &threads->items[index]
									: NULL;
}

struct bkt_error *add_replayed_thread(replayed_thread_vector *threads, uint32_t id, uint64_t number,
				      struct replayed_thread **ret)
{
	size_t index = place_of(threads, id);

	if (!find_replayed_thread(threads, id)) {
		TRY(vector_reserve(threads, threads->count + 1));
		memmove(threads->items + index + 1, threads->items + index,
			(threads->count++ - index) * sizeof(*threads->items));
	}
	*ret = &threads->items[index];
	**ret = (struct replayed_thread){ .id = id, .number = number };
	vector_registers_init(&(*ret)->vectors);
	return NULL;
}

struct bkt_error *threads_of_checkpoint(const struct checkpoint *checkpoint,
					replayed_thread_vector *ret)
{
	ret->count = 0;
	vector_for_each(recorded, &checkpoint->threads) {
		struct replayed_thread *thread;

		TRY(add_replayed_thread(ret, recorded->id, recorded->number, &thread));
		TRY(replayed_thread_set(thread, &recorded->registers));
		memcpy(thread->siginfo, recorded->siginfo, sizeof(thread->siginfo));
	}
	return NULL;
}

struct bkt_error *replayed_thread_set(struct replayed_thread *thread,
				      const struct full_registers *registers)
{
	thread->general = registers->general;
	if (!registers->xstate.size)
		return NULL;
	return xstate_import(registers->xstate, &thread->format, &thread->vectors);
}

struct bkt_error *replayed_thread_to_context(const struct replayed_thread *thread, uint8_t *context)
{
	const uint64_t *values = thread->general.values;
	uint64_t *words = (uint64_t *)context;

	for (size_t i = 0; i < ARRAY_SIZE(context_order); i++)
		words[i] = values[context_order[i]];
	words[CONTEXT_FLAGS / sizeof(*words)] = values[REGISTER_FLAGS] & RUNNING_FLAGS;
	words[CONTEXT_FS_BASE / sizeof(*words)] = values[REGISTER_FS_BASE];
	return xstate_to_host(&thread->vectors, context + CONTEXT_XSAVE);
}

void replayed_thread_from_context(struct replayed_thread *thread, const uint8_t *context)
{
	const uint64_t *words = (const uint64_t *)context;
	uint64_t *values = thread->general.values;

	for (size_t i = 0; i < ARRAY_SIZE(context_order); i++)
		values[context_order[i]] = words[i];
	values[REGISTER_FLAGS] &= ~(RUNNING_FLAGS | X86_EFLAGS_RF);
	values[REGISTER_FLAGS] |= words[CONTEXT_FLAGS / sizeof(*words)] & RUNNING_FLAGS;
	xstate_from_host(context + CONTEXT_XSAVE, &thread->vectors);
}

struct bkt_error *replayed_thread_compare(const struct replayed_thread *replayed,
					  const struct replayed_thread *recorded)
{
	for (size_t i = 0; i <= REGISTER_FS_BASE; i++) {
		uint64_t mask = i == REGISTER_FLAGS ? RUNNING_FLAGS : UINT64_MAX;
		uint64_t found = replayed->general.values[i] & mask;
		uint64_t wanted = recorded->general.values[i] & mask;
		bool is_selector = i > REGISTER_FLAGS && i < REGISTER_FS_BASE;

		if (found != wanted && !is_selector)
			return error_new(BKT_ERROR_BAD_DATA,
					 "%s of thread %" PRIu32 " is %#" PRIx64 ", not %#" PRIx64,
					 arch_of(ISA_X86_64)->register_names[i], recorded->id,
					 found, wanted);
	}

	const char *name = vector_registers_differ(&replayed->vectors, &recorded->vectors);
	if (name)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the %s registers of thread %" PRIu32 " differ", name,
				 recorded->id);
	if (replayed->number != recorded->number)
		return error_new(BKT_ERROR_BAD_DATA,
				 "thread %" PRIu32 " is at instruction %" PRIu64 ", not %" PRIu64,
				 recorded->id, replayed->number, recorded->number);
	return NULL;
}

/* The state of a thread of a live process. */
#include "src/target/state/thread_state.h"

#include "src/target/target_private.h"

static struct bkt_error *need_stopped(struct thread_state state, struct live_thread **ret)
{
	*ret = target_live_thread(state.target, state.id);
	if (!*ret)
		return error_new(BKT_ERROR_INVALID, "The program has no registers now.");
	if ((*ret)->running)
		return error_new(BKT_ERROR_INVALID, "Selected thread is running.");
	return NULL;
}

static struct bkt_error *locate(struct thread_state state, struct code_location *ret)
{
	struct target *target = state.target;
	struct live_thread *thread = target_live_thread(target, state.id);

	if (!thread)
		return error_new(BKT_ERROR_NOT_FOUND, "No stack.");
	TRY(live_update_space(target->live));
	ret->address = live_pc(target->live, thread);
	ret->mapping = space_mapping_at(&target->trace->space, ret->address);
	return NULL;
}

static struct bkt_error *get_registers(struct thread_state state, struct registers *ret)
{
	struct live_thread *thread;

	*ret = (struct registers){ 0 };
	TRY(need_stopped(state, &thread));
	live_get_registers(state.target->live, thread, ret);
	return NULL;
}

static struct bkt_error *get_regset(struct thread_state state, unsigned note_type, void *buffer,
				    size_t *size)
{
	struct live_thread *thread;

	TRY(need_stopped(state, &thread));
	return live_get_regset(state.target->live, thread, note_type, buffer, size);
}

static struct bkt_error *set_regset(struct thread_state state, unsigned note_type,
				    const void *buffer, size_t size)
{
	struct live_thread *thread;

	TRY(need_stopped(state, &thread));
	return live_set_regset(state.target->live, thread, note_type, buffer, size);
}

static size_t read_memory(struct thread_state state, uint64_t address, void *buffer, size_t size)
{
	return live_read_memory(state.target->live, address, buffer, size);
}

static struct bkt_error *write_memory(struct thread_state state, uint64_t address,
				      const void *buffer, size_t size)
{
	return size ? live_write_memory(state.target->live, address, buffer, size) : NULL;
}

static struct bkt_error *get_siginfo(struct thread_state state, siginfo_t *ret)
{
	struct live_thread *thread;

	TRY(need_stopped(state, &thread));
	*ret = *live_siginfo(state.target->live, thread);
	return NULL;
}

static struct bkt_error *set_siginfo(struct thread_state state, const siginfo_t *info)
{
	struct live_thread *thread;

	TRY(need_stopped(state, &thread));
	*live_siginfo(state.target->live, thread) = *info;
	return NULL;
}

static bool has_values(struct thread_state state)
{
	return true;
}

const struct thread_state_ops live_state_ops = {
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

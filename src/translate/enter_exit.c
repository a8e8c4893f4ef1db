#include "src/translate/enter_exit.h"

#include <assert.h>

#include "src/process/host.h"
#include "src/translate/cache/watch.h"

enum {
	/* The longest way is through a check, its stub, the runtime's entry, and one instruction.
	 */
	MAX_STEPS = 64,
	LAHF_FLAGS = 0xd5,
	LAHF_SHIFT = 8,
	OVERFLOW_FLAG = 0x800,
	ADDRESS_BITS = 48,
};

/* What one look at a stopped thread has achieved. */
enum progress {
	PROGRESS_NATIVE,
	PROGRESS_MOVED, /* It has been put back where it called the runtime. */
	PROGRESS_NEEDS_STEP,
	PROGRESS_NONE,
};

struct recovery {
	struct cache *cache;
	struct thread_context *context;
	struct local_state *local;
	struct user_regs_struct *regs;
	struct exit_state *state;
	uint64_t pointer;
	bool newest_is_final;
};

static void prepare_return_cache(struct thread_context *context, const struct arena *arena)
{
	uint64_t *entries = (uint64_t *)((char *)context->local + LOCAL_RETURN_CACHE);

	if (context->has_return_cache)
		return;
	for (size_t i = 0; i < RETURN_CACHE_ENTRIES; i++)
		entries[i] = arena->address + runtime_layout.no_landing;
	context->has_return_cache = true;
}

void cache_enter(struct thread_context *context, const struct block *block, uint64_t head)
{
	struct user_regs_struct *regs = task_edit_registers(context->task);

	assert(!context->running && !block->dead);
	prepare_return_cache(context, block->arena);
	context->own_gs_base = regs->gs_base;
	context->local->r11 = regs->r11;
	context->complete = head;
	context->running = true;
	regs->r11 = context_prepare(context, head);
	regs->gs_base = context->address;
	regs->rip = context_send_to(context, block);
}

static unsigned long long *register_field(struct user_regs_struct *regs, enum x86_register reg)
{
	unsigned long long *const fields[] = {
		&regs->rax, &regs->rcx, &regs->rdx, &regs->rbx, &regs->rsp, &regs->rbp,
		&regs->rsi, &regs->rdi, &regs->r8,  &regs->r9,  &regs->r10, &regs->r11,
		&regs->r12, &regs->r13, &regs->r14, &regs->r15,
	};

	return fields[reg];
}

void restore_saved_flags(const struct local_state *local, struct user_regs_struct *regs)
{
	uint32_t saved = local->flags;

	regs->eflags &= ~(uint64_t)(LAHF_FLAGS | OVERFLOW_FLAG);
	regs->eflags |= (saved >> LAHF_SHIFT & LAHF_FLAGS) | (saved & 1 ? OVERFLOW_FLAG : 0);
}

static const struct state_map_entry *state_at(const struct block *block, uint32_t offset)
{
	size_t index = block->state_count - 1;

	while (index && block->start + block->state_map[index].offset > offset)
		index--;
	return &block->state_map[index];
}

static bool has_memory_fault(const struct task *task)
{
	const siginfo_t *info = &task->siginfo;

	return task->stop == STOP_SIGNAL && signal_is_fault(info) &&
	       (info->si_signo == SIGSEGV || info->si_signo == SIGBUS);
}

static bool is_popf(const struct block *block, size_t index)
{
	size_t offset = 0;

	for (size_t i = 0; i < index; i++)
		offset += block->insns[i].size;
	return index < block->insn_count && block->code[offset] == OPCODE_POPF;
}

/* A thread that is ending cannot step. Its place is right even so, though its flags are not. */
static enum progress leave_block(struct recovery *work, const struct block *block, uint32_t offset,
				 bool can_step)
{
	const struct state_map_entry *entry = state_at(block, offset);
	struct user_regs_struct *regs = work->regs;
	struct local_state *local = work->local;

	if ((entry->state & STATE_UNSTABLE) && can_step)
		return PROGRESS_NEEDS_STEP;
	if ((entry->state & STATE_UNSTABLE) && pops_landing_word(block->arena->bytes + offset))
		regs->rsp += sizeof(uint64_t);

	work->pointer = entry->state & STATE_POINTER_SPILLED ? local->pointer : regs->r11;
	work->newest_is_final = !(entry->state & STATE_ENTERED);
	work->state->block = block;
	work->state->done = entry->done;
	regs->rip = block_insn_address(block, entry->done);
	if (entry->state & STATE_TARGET_IN_RCX)
		regs->rip = regs->rcx;
	if (entry->state & STATE_TARGET_SAVED) {
		regs->rip = local->target;
		/* A real return writes to the stack, which the program's own need not be able to.
		 */
		work->state->caused_fault |= has_memory_fault(work->context->task);
	}
	if (!(entry->state & STATE_R11_LIVE))
		regs->r11 = local->r11;
	if (entry->spilled != NO_REGISTER)
		*register_field(regs, entry->spilled) = local->spill;
	if (entry->state & STATE_FLAGS_SPILLED) {
		restore_saved_flags(local, regs);
		/* The block was comparing its source, which may be fit to run and not to read. */
		work->state->caused_fault = has_memory_fault(work->context->task);
		work->state->must_step |= work->state->caused_fault;
	}
	/* It may have asked for that, or have hit a watchpoint by looking at the new flags. */
	if (is_popf(block, entry->done)) {
		work->state->must_step = true;
		local->wants_step = false;
	}
	if (entry->state & STATE_AFTER_SYSCALL)
		regs->rcx = regs->rip;
	/* A system call ends its block, and the recorder may have read the block's word already. */
	if (entry->done && block->insns[entry->done - 1].kind == INSN_SYSCALL) {
		work->newest_is_final = true;
		work->state->done = 0;
	}
	return PROGRESS_NATIVE;
}

/* Any futex call that the runtime was making is abandoned. */
static enum progress leave_runtime(struct recovery *work, uint32_t offset)
{
	struct user_regs_struct *regs = work->regs;
	struct local_state *local = work->local;

	host_cancel_restart(work->context->task);
	restore_saved_flags(local, regs);
	regs->rax = local->rax;
	regs->rcx = local->rcx;
	regs->rdx = local->rdx;
	regs->rsi = local->rsi;
	regs->rdi = local->rdi;
	regs->r10 = local->r10;
	regs->r11 = local->pointer;
	local->laps += offset == runtime_layout.count_lap;
	if (local->reason == REASON_RING) {
		regs->rip = local->resume;
		return PROGRESS_MOVED;
	}

	const struct exit *exit =
		cache_exit(work->cache, context_word_at(work->context, regs->r11));
	if (local->reason != REASON_INDIRECT && !exit)
		return PROGRESS_NONE;
	if (local->reason == REASON_SYSCALL) {
		regs->rip = exit->block->arena->address + exit->syscall;
		work->state->must_step = work->context->escalated;
		return PROGRESS_MOVED;
	}
	regs->rip = local->reason == REASON_DIRECT ? exit_target(exit) : local->target;
	regs->r11 = local->r11;
	work->pointer = local->pointer;
	work->newest_is_final = true;
	return PROGRESS_NATIVE;
}

/* In runtime_calls.inc. */
static enum progress leave_runtime_call(struct recovery *work, uint32_t offset, bool can_step)
{
	struct user_regs_struct *regs = work->regs;
	struct local_state *local = work->local;

	if (offset > runtime_layout.clone) {
		regs->rip = local->target;
		return PROGRESS_MOVED;
	}
	if (offset == runtime_layout.returned) {
		regs->rip = local->target;
		work->pointer = local->pointer;
		work->newest_is_final = true;
		work->state->has_left_handler = true;
		return PROGRESS_NATIVE;
	}
	if (offset > runtime_layout.returned && offset < runtime_layout.clone)
		return can_step ? PROGRESS_NEEDS_STEP : PROGRESS_NONE;
	if (offset > runtime_layout.switch_stack && offset < runtime_layout.returned)
		regs->rsp = local->signal_frame;

	enum progress progress = leave_runtime(work, offset);
	if (offset < runtime_layout.switch_stack && has_memory_fault(work->context->task)) {
		work->state->caused_fault = true;
		work->state->must_step = true;
	}
	return progress;
}

/* With PR_SET_TSC, or under strict seccomp. The thread then goes on without timestamps. */
static void forgive_timestamp_fault(struct recovery *work, const struct arena *arena,
				    uint32_t offset)
{
	static const uint8_t rdtsc[] = { OPCODE_ESCAPE, OPCODE_RDTSC };
	const struct block *block = arena_block_at(arena, offset);
	unsigned done = block ? state_at(block, offset)->done : 0;

	if (!has_memory_fault(work->context->task) || offset + sizeof(rdtsc) > arena->size ||
	    memcmp(arena->bytes + offset, rdtsc, sizeof(rdtsc)) != 0 ||
	    (block && done < block->insn_count && block->insns[done].kind != INSN_SYSCALL))
		return;
	work->state->caused_fault = true;
	work->state->forbids_rdtsc = true;
	atomic_store(&work->local->next_timestamp, 0);
}

static enum progress look(struct recovery *work, bool can_step)
{
	work->regs = task_edit_registers(work->context->task);

	const struct arena *arena = cache_arena_at(work->cache, work->regs->rip);
	if (!arena)
		return PROGRESS_NONE;

	uint32_t offset = work->regs->rip - arena->address;
	forgive_timestamp_fault(work, arena, offset);
	if (offset >= runtime_layout.calls && offset < runtime_layout.calls_end)
		return leave_runtime_call(work, offset, can_step);
	if (offset >= runtime_layout.saved && offset < runtime_layout.size)
		return leave_runtime(work, offset);

	const struct block *block = arena_block_at(arena, offset);
	if (block)
		return leave_block(work, block, offset, can_step);
	return can_step ? PROGRESS_NEEDS_STEP : PROGRESS_NONE;
}

/* The instruction may push a word, and the stack may share a watched page with code. */
static void step(struct recovery *work)
{
	watch_allow_write(work->cache, work->regs->rsp - sizeof(uint64_t));
	watch_allow_write(work->cache, work->regs->rsp - 1);
	task_step_now(work->context->task);
}

static bool make_native(struct recovery *work)
{
	struct task *task = work->context->task;

	for (unsigned steps = 0; steps < MAX_STEPS && task->stop != STOP_GONE; steps++) {
		enum progress progress = look(work, !task_is_ending(task));

		if (progress == PROGRESS_NATIVE || progress == PROGRESS_NONE)
			return progress == PROGRESS_NATIVE;
		if (progress == PROGRESS_NEEDS_STEP)
			step(work);
	}
	return false;
}

static bool is_canonical(uint64_t address)
{
	int64_t top = (int64_t)address >> (ADDRESS_BITS - 1);

	return top == 0 || top == -1;
}

/* The processor refuses a branch to a non-canonical address before it takes effect. */
static void undo_wild_branch(struct recovery *work)
{
	struct exit_state *state = work->state;
	const struct block *block = state->block;
	unsigned done = state->done;

	if (work->newest_is_final) {
		const struct exit *exit =
			cache_exit(work->cache, context_word_at(work->context, work->pointer));

		block = exit ? exit->block : NULL;
		done = exit ? exit->insn_count : 0;
	}
	if (!done || !kind_is_indirect(block->insns[done - 1].kind))
		return;

	const struct block_insn *branch = &block->insns[done - 1];
	if (branch->kind == INSN_RETURN)
		work->regs->rsp -= sizeof(uint64_t) + branch->popped;
	if (branch->kind == INSN_CALL_INDIRECT)
		work->regs->rsp += sizeof(uint64_t);
	work->newest_is_final = false;
	state->block = block;
	state->done = done - 1;
	state->must_step = true;
	work->regs->rip = block_insn_address(block, state->done);
}

/* Outside blocks the pointer is in r11, or else it has been saved. */
static void find_last_word(struct recovery *work)
{
	struct task *task = work->context->task;
	bool has_registers = task->stop != STOP_GONE && task->registers_read &&
			     cache_arena_at(work->cache, task->registers.rip);

	work->pointer = work->local->pointer;
	if (has_registers && context_holds(work->context, task->registers.r11))
		work->pointer = task->registers.r11;
	work->newest_is_final = false;
	*work->state = (struct exit_state){ .is_lost = true, .is_vague = !has_registers };
}

struct bkt_error *cache_leave(struct cache *cache, struct thread_context *context,
			      struct exit_state *ret)
{
	struct recovery work = { cache, context, context->local, .state = ret };
	struct task *task = context->task;

	assert(context->running);
	*ret = (struct exit_state){ 0 };
	uint64_t watchpoint_hit = host_save_watchpoint_hit(task);
	bool is_native = make_native(&work);
	host_restore_watchpoint_hit(task, watchpoint_hit);
	bool is_ending = task_is_ending(task);
	if (!is_native)
		find_last_word(&work);
	else if (!is_canonical(work.regs->rip))
		undo_wild_branch(&work);

	atomic_store(&context->local->request, 0);
	context->running = false;
	context->escalated = false;
	context->interrupted = false;
	if (task->stop != STOP_GONE)
		task_edit_registers(task)->gs_base = context->own_gs_base;
	if ((!is_native && !is_ending) || !context_holds(context, work.pointer))
		return error_new(BKT_ERROR_BAD_DATA,
				 "thread %d has overwritten the tracer's memory", task->tid);

	ret->head = context_settle(context, work.pointer);
	ret->head = MAX(ret->head - (ret->head && !work.newest_is_final), context->complete);
	return NULL;
}

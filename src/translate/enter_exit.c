#include "src/translate/enter_exit.h"

#include <inttypes.h>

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
	struct slot *slot;
	struct context *context;
	struct user_regs_struct *regs;
	struct departure *departure;
	uint64_t pointer;
	bool newest_is_final;
};

void passage_enter(struct slot *slot, const struct block *block, uint64_t head)
{
	struct user_regs_struct *regs = task_edit_registers(slot->task);

	slot->own_gs_base = regs->gs_base;
	slot->context->r11 = regs->r11;
	slot->complete = head;
	slot->running = true;
	regs->r11 = slot_prepare(slot, head);
	regs->gs_base = slot->address;
	regs->rip = block_entry(block);
}

static unsigned long long *register_slot(struct user_regs_struct *regs, enum x86_register reg)
{
	unsigned long long *const slots[] = {
		&regs->rax, &regs->rcx, &regs->rdx, &regs->rbx, &regs->rsp, &regs->rbp,
		&regs->rsi, &regs->rdi, &regs->r8,  &regs->r9,  &regs->r10, &regs->r11,
		&regs->r12, &regs->r13, &regs->r14, &regs->r15,
	};

	return slots[reg];
}

static void restore_flags(struct recovery *work)
{
	uint32_t saved = work->context->flags;

	work->regs->eflags &= ~(uint64_t)(LAHF_FLAGS | OVERFLOW_FLAG);
	work->regs->eflags |= (saved >> LAHF_SHIFT & LAHF_FLAGS) | (saved & 1 ? OVERFLOW_FLAG : 0);
}

static const struct point *point_at(const struct block *block, uint32_t offset)
{
	size_t index = block->point_count - 1;

	while (index && block->start + block->points[index].offset > offset)
		index--;
	return &block->points[index];
}

static bool has_memory_fault(const struct task *task)
{
	const siginfo_t *info = &task->siginfo;

	return task->stop == STOP_SIGNAL && signal_is_fault(info) &&
	       (info->si_signo == SIGSEGV || info->si_signo == SIGBUS);
}

/* A thread that is ending cannot step. Its place is right even so, though its flags are not. */
static enum progress leave_block(struct recovery *work, const struct block *block, uint32_t offset,
				 bool can_step)
{
	const struct point *point = point_at(block, offset);
	struct user_regs_struct *regs = work->regs;
	struct context *context = work->context;

	if ((point->state & POINT_UNSTABLE) && can_step)
		return PROGRESS_NEEDS_STEP;

	work->pointer = point->state & POINT_POINTER_SPILLED ? context->pointer : regs->r11;
	work->newest_is_final = !(point->state & POINT_ENTERED);
	work->departure->block = block;
	work->departure->done = point->done;
	regs->rip = block_insn_address(block, point->done);
	if (point->state & POINT_TARGET_IN_RCX)
		regs->rip = regs->rcx;
	if (point->state & POINT_TARGET_SAVED)
		regs->rip = context->target;
	if (!(point->state & POINT_R11_LIVE))
		regs->r11 = context->r11;
	if (point->spilled != NO_REGISTER)
		*register_slot(regs, point->spilled) = context->spill;
	if (point->state & POINT_FLAGS_SPILLED) {
		restore_flags(work);
		/* The block was comparing its source, which may be fit to run and not to read. */
		work->departure->caused_fault = has_memory_fault(work->slot->task);
		work->departure->must_step |= work->departure->caused_fault;
	}
	if (point->state & POINT_AFTER_SYSCALL)
		regs->rcx = regs->rip;
	return PROGRESS_NATIVE;
}

/* Any futex call that the runtime was making is abandoned. */
static enum progress leave_runtime(struct recovery *work, uint32_t offset)
{
	struct user_regs_struct *regs = work->regs;
	struct context *context = work->context;

	host_cancel_restart(work->slot->task);
	restore_flags(work);
	regs->rax = context->rax;
	regs->rcx = context->rcx;
	regs->rdx = context->rdx;
	regs->rsi = context->rsi;
	regs->rdi = context->rdi;
	regs->r10 = context->r10;
	regs->r11 = context->pointer;
	context->laps += offset == runtime_layout.count_lap;
	if (context->errand == ERRAND_RING) {
		regs->rip = context->resume;
		return PROGRESS_MOVED;
	}

	const struct exit *exit = cache_exit(work->cache, slot_word_at(work->slot, regs->r11));
	if (context->errand != ERRAND_INDIRECT && !exit)
		return PROGRESS_NONE;
	if (context->errand == ERRAND_SYSCALL) {
		regs->rip = exit->block->arena->address + exit->syscall;
		work->departure->must_step = work->slot->escalated;
		return PROGRESS_MOVED;
	}
	regs->rip = context->errand == ERRAND_DIRECT ? exit_target(exit) : context->target;
	regs->r11 = context->r11;
	work->pointer = context->pointer;
	work->newest_is_final = true;
	return PROGRESS_NATIVE;
}

static enum progress look(struct recovery *work, bool can_step)
{
	work->regs = task_edit_registers(work->slot->task);

	const struct arena *arena = cache_arena_at(work->cache, work->regs->rip);
	if (!arena)
		return PROGRESS_NONE;

	uint32_t offset = work->regs->rip - arena->address;
	if (offset >= runtime_layout.saved && offset < runtime_layout.size)
		return leave_runtime(work, offset);

	const struct block *block = arena_block_at(arena, offset);
	if (block)
		return leave_block(work, block, offset, can_step);
	return can_step ? PROGRESS_NEEDS_STEP : PROGRESS_NONE;
}

static bool make_native(struct recovery *work)
{
	struct task *task = work->slot->task;

	for (unsigned steps = 0; steps < MAX_STEPS && task->stop != STOP_GONE; steps++) {
		enum progress progress = look(work, task->stop != STOP_EXITING && !task->doomed);

		if (progress == PROGRESS_NATIVE || progress == PROGRESS_NONE)
			return progress == PROGRESS_NATIVE;
		if (progress == PROGRESS_NEEDS_STEP)
			task_step_now(task);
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
	struct departure *departure = work->departure;
	const struct block *block = departure->block;
	unsigned done = departure->done;

	if (work->newest_is_final) {
		const struct exit *exit =
			cache_exit(work->cache, slot_word_at(work->slot, work->pointer));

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
	departure->block = block;
	departure->done = done - 1;
	departure->must_step = true;
	work->regs->rip = block_insn_address(block, departure->done);
}

/* Outside blocks the pointer is in r11, or else it has been saved. */
static void find_last_word(struct recovery *work)
{
	struct task *task = work->slot->task;
	bool has_registers = task->stop != STOP_GONE && task->registers_read &&
			     cache_arena_at(work->cache, task->registers.rip);

	work->pointer = work->context->pointer;
	if (has_registers && slot_holds(work->slot, task->registers.r11))
		work->pointer = task->registers.r11;
	work->newest_is_final = false;
	*work->departure = (struct departure){ .is_lost = true, .is_vague = !has_registers };
}

struct bkt_error *passage_leave(struct cache *cache, struct slot *slot, struct departure *ret)
{
	struct recovery work = { cache, slot, slot->context, .departure = ret };
	struct task *task = slot->task;

	*ret = (struct departure){ 0 };
	bool is_native = make_native(&work);
	bool is_ending = task->doomed || task->stop == STOP_EXITING || task->stop == STOP_GONE;
	if (!is_native)
		find_last_word(&work);
	else if (!is_canonical(work.regs->rip))
		undo_wild_branch(&work);

	atomic_store(&slot->context->request, 0);
	slot->running = false;
	slot->escalated = false;
	slot->interrupted = false;
	if (task->stop != STOP_GONE)
		task_edit_registers(task)->gs_base = slot->own_gs_base;
	if ((!is_native && !is_ending) || !slot_holds(slot, work.pointer))
		return error_new(BKT_ERROR_BAD_DATA,
				 "thread %d has overwritten the tracer's memory", task->tid);

	ret->head = slot_settle(slot, work.pointer);
	ret->head = MAX(ret->head - (ret->head && !work.newest_is_final), slot->complete);
	return NULL;
}

/* Keeping the translator up with the program's foreign memory, and threads that stop reading it. */
#include "src/source/full/full.h"

#include "src/translate/enter_exit.h"
#include "src/translate/x86/x86.h"

static const struct foreign_layout *layout(void)
{
	return (const struct foreign_layout *)(recorder_image + FOREIGN_LAYOUT);
}

/* Threads that are in the cache are in system calls, and so at the ends of their blocks. */
void foreign_update(void *context)
{
	struct full *full = context;
	struct translator *translator = &full->soft.translator;
	struct cache *cache = &translator->cache;

	if (!full->memory || !translator_is_installed(translator))
		return;

	const struct foreign_memory *foreign = memory_recorder_foreign(full->memory);
	struct shared_log *log = full->log.bytes;
	if (log) {
		log->watches_opens = foreign->watches_opens;
		log->watches_writes = foreign->watches_writes;
	}

	LOCK_TRANSLATOR(translator);
	if (foreign->checks != CHECKS_NONE)
		foreign_table_fill(&cache->shared->foreign, foreign->ranges.items,
				   foreign->ranges.count);
	if (cache->foreign_checks != foreign->checks)
		cache_invalidate(cache, 0, UINT64_MAX);
	cache->foreign_checks = foreign->checks;
}

void foreign_prepare(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct local_state *local = thread->soft.context->local;
	LOCK_TRANSLATOR(&full->soft.translator);

	local->foreign = full->runtime.address + layout()->entry;
	local->ring_entry =
		full->soft.translator.cache.arenas.items[0]->address + runtime_layout.ring;
	local->wants_step = false;
}

/* What has been stored stays, and so do its results. */
static void keep_copied_part(struct local_state *local, const struct user_regs_struct *regs)
{
	const struct copy_state *start = (const void *)((const char *)local + COPY_STATE);
	uint64_t element_size = MAX(regs->rcx, 1);
	uint64_t done = regs->rdi - start->destination;
	uint64_t results = done / sizeof(uint64_t) + done % sizeof(uint64_t) / element_size;

	local->rsi = start->source + done;
	local->rdi = regs->rdi;
	local->spill = start->count - done / element_size;
	local->pointer = start->pointer + results * RESULT_WORDS * RING_WORD_SIZE;
}

static uint64_t offset_in_runtime(struct full_thread *thread)
{
	return host_pc(full_task(thread)) - full_of_thread(thread)->runtime.address;
}

static bool is_between(struct full_thread *thread, uint32_t start, uint32_t end)
{
	return full_task(thread)->stop != STOP_GONE && offset_in_runtime(thread) >= start &&
	       offset_in_runtime(thread) < end;
}

/* The stores of a copy are the program's own, and stay. Any other access will be made again. */
static bool has_just_stored(struct full_thread *thread)
{
	uint8_t last_byte = recorder_image[offset_in_runtime(thread) - 1];

	return is_between(thread, layout()->copying, layout()->copied) &&
	       (last_byte == OPCODE_STOS_BYTE || last_byte == OPCODE_STOS);
}

static bool has_own_fault(struct full_thread *thread)
{
	const struct task *task = full_task(thread);

	if (task->stop != STOP_SIGNAL || !signal_is_fault(&task->siginfo))
		return false;
	return task->siginfo.si_signo != SIGTRAP ||
	       (task->siginfo.si_code == TRAP_HWBKPT && !has_just_stored(thread));
}

bool foreign_leave(struct full_thread *thread, bool *caused_fault, bool *must_step)
{
	struct local_state *local = thread->soft.context->local;
	struct task *task = full_task(thread);

	*must_step = local->wants_step;
	local->wants_step = false;
	if (!is_between(thread, layout()->entry, layout()->end))
		return false;

	/* The instruction itself is to have the fault or hit the watchpoint, if it reads there. */
	*caused_fault = has_own_fault(thread);
	*must_step |= *caused_fault;
	while (is_between(thread, layout()->vector_changed, layout()->vector_restored) &&
	       !task_is_ending(task))
		task_step_now(task);
	if (task->stop == STOP_GONE)
		return true;

	uint64_t offset = offset_in_runtime(thread);
	struct user_regs_struct *regs = task_edit_registers(task);
	if (offset < layout()->registers_saved) {
		regs->rip = regs->r11;
		return true;
	}
	if (is_between(thread, layout()->copying, layout()->copied))
		keep_copied_part(local, regs);
	if (offset >= layout()->flags_saved)
		restore_saved_flags(local, regs);
	regs->rax = local->rax;
	regs->rdx = local->rdx;
	regs->rsi = local->rsi;
	regs->rdi = local->rdi;
	regs->rip = local->resume;
	return true;
}

/* Putting the recorder's runtime in the program, and making sense of a thread that is inside it. */
#include "src/source/full/full.h"

#include <cpuid.h>
#include <errno.h>

enum {

	XSAVE_LEAF = 0xd,
	XSAVE_COMPONENTS = 32,
	X87_COMPONENT = 0,
	SSE_COMPONENT = 1,
	/* Offsets in an XSAVE area. */
	MXCSR_OFFSET = 24,
	X87_REGISTERS_OFFSET = 32,
	SSE_REGISTERS_OFFSET = 160,
	SSE_REGISTERS_END = 416,
	XSAVE_HEADER_OFFSET = 512,
	INITIAL_X87_CONTROL = 0x37f,
};

/* Around these there is more to do than the runtime can. */
static const long stopped_calls[] = {
	SYS_exit,        SYS_exit_group, SYS_rseq,           SYS_restart_syscall,
	SYS_userfaultfd, SYS_io_submit,  SYS_io_getevents,   SYS_io_pgetevents,
	SYS_io_setup,    SYS_io_destroy, SYS_io_uring_setup, SYS_io_uring_enter
};

static const struct recorder_layout *layout(void)
{
	return (const struct recorder_layout *)recorder_image;
}

/* A thread that took the turn by itself would run on with a budget that others have since spent. */
static bool stops_at_all_calls(const struct full *full)
{
	const struct record_settings *settings = full->soft.base.settings;

	return full->check.is_on ||
	       (settings->stop_at_limit && settings->insn_number_max && full->turn->is_threaded);
}

static void choose_stopped_calls(struct full *full, struct shared_log *log)
{
	full->stops_at_all_calls = stops_at_all_calls(full);
	for (long number = 0; number < SYSCALL_NUMBER_LIMIT; number++)
		log->needs_stop[number] =
			full->stops_at_all_calls || syscall_has(number, SYSCALL_WRITES_REGISTERS);
	for (size_t i = 0; i < ARRAY_SIZE(stopped_calls); i++)
		log->needs_stop[stopped_calls[i]] = true;
}

static struct bkt_error *install(struct full *full, struct task *task)
{
	struct translator *translator = &full->soft.translator;
	size_t image_size = recorder_image_end - recorder_image;
	struct shared_mapping mapping;
	LOCK_TRANSLATOR(translator);

	TRY(guest_memory_add_code(&translator->memory, task, align_up(image_size, GUEST_PAGE_SIZE),
				  0, &full->runtime));
	memcpy(full->runtime.bytes, recorder_image, image_size);
	TRY(guest_memory_add_contexts(&translator->memory, task,
				      align_up(sizeof(struct shared_log), GUEST_PAGE_SIZE), 1,
				      &mapping));

	struct shared_log *log = mapping.bytes;
	choose_stopped_calls(full, log);
	log->turn = full->own_turn;
	full->turn = &log->turn;
	full->log = mapping;
	full->log_tail = 0;
	return NULL;
}

void runtime_forget(struct full *full)
{
	full->own_turn = *full->turn;
	full->turn = &full->own_turn;
	full->runtime = full->log = (struct shared_mapping){ 0 };
	vector_for_each(thread, &full->soft.threads)
		full_thread_of(&(*thread)->base)->call = NULL;
}

static size_t xsave_area_offset(const struct thread_context *context)
{
	return context_bytes_needed(context->capacity);
}

struct bkt_error *runtime_prepare(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);

	if (full->log.bytes && full->stops_at_all_calls != stops_at_all_calls(full))
		choose_stopped_calls(full, full->log.bytes);
	if (thread->call || host_current_isa(full_task(thread)) != ISA_X86_64)
		return NULL;
	TRY(soft_thread_take_context(&thread->soft));

	struct thread_context *context = thread->soft.context;
	if (!context)
		return NULL;
	if (!full->log.bytes) {
		TRY(error_wrap(install(full, full_task(thread)), "cannot record values"));
		foreign_update(full);
	}
	foreign_prepare(thread);

	uint64_t xsave_area = context->address + xsave_area_offset(context);
	uint64_t stack_end = xsave_area + XSAVE_AREA_SIZE + RUNTIME_STACK_SIZE;
	context->local->recorder = full->runtime.address + layout()->entry;
	thread->call = (struct call_state *)((char *)context->local + CALL_STATE);
	*thread->call = (struct call_state){
		.thread = full_id(thread),
		.log = full->log.address,
		.xsave_area = xsave_area,
		.stack = stack_end,
		.scratch = stack_end,
	};
	return NULL;
}

static void restore_registers(const struct call_state *call, struct user_regs_struct *regs)
{
	unsigned long long *const fields[HASHED_REGISTERS] = {
		&regs->rbx, &regs->rdx, &regs->rsi, &regs->rdi, &regs->rbp, &regs->rsp, &regs->r8,
		&regs->r9,  &regs->r10, &regs->r12, &regs->r13, &regs->r14, &regs->r15,
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		*fields[i] = call->kept[i];
	regs->rax = call->rax;
	regs->eflags = call->flags;
	regs->r11 = call->flags;
}

static bool is_logged(const struct full *full, uint64_t record_end)
{
	return record_end && record_end <= full->log_tail;
}

static void take_call_over(struct full_thread *thread)
{
	struct stopped_call *call = &thread->stopped_call;

	call->phase = CALL_RETURNED;
	call->plan = thread->call->plan;
	call->handling = HANDLING_QUICK;
	call->uses_scratch = full_of_thread(thread)->turn->is_threaded;
	call->is_orphaned_restart = false;
}

void runtime_leave(struct full_thread *thread, bool *caused_fault, bool *must_step)
{
	struct full *full = full_of_thread(thread);
	struct task *task = full_task(thread);
	struct call_state *call = thread->call;
	uint64_t offset = host_pc(task) - full->runtime.address;

	if (!call || foreign_leave(thread, caused_fault, must_step) || task->stop == STOP_GONE ||
	    offset >= full->runtime.size)
		return;

	struct user_regs_struct *regs = task_edit_registers(task);
	if (offset < layout()->all_saved) {
		regs->rsp = offset < layout()->stack_saved ? regs->rsp : call->kept[KEPT_RSP];
		regs->rip = regs->r11 - RECORDED_SYSCALL_SIZE;
		return;
	}

	bool has_just_returned = offset >= layout()->returned && offset < layout()->result_saved;
	uint64_t result = has_just_returned ? regs->rax : (uint64_t)call->result;
	*caused_fault = !has_just_returned && task->stop == STOP_SIGNAL &&
			signal_is_fault(&task->siginfo) && task->siginfo.si_signo != SIGTRAP;
	call->is_waiting = false;
	restore_registers(call, regs);
	regs->rip = call->resume;
	if (!has_just_returned)
		host_cancel_restart(task);

	if (is_logged(full, call->return_end)) {
		regs->rax = call->final_result;
	} else if (has_just_returned || call->has_returned) {
		regs->rax = result;
		take_call_over(thread);
	} else if (is_logged(full, call->release_end)) {
		/* The log has the instruction already, so the call counts as interrupted at once.
		 */
		regs->orig_rax = call->plan.call.number;
		regs->rax = -ERESTARTNOINTR;
		take_call_over(thread);
	} else {
		regs->rip -= RECORDED_SYSCALL_SIZE;
		*must_step = call->wants_stop || *caused_fault;
	}
}

/* XSAVE need not write a component that is in its initial state, so INITIAL says to clear it. */
static void copy_component(byte_vector *xstate, const uint8_t *saved, size_t start, size_t end,
			   bool is_initial)
{
	if (end > xstate->count)
		return;
	if (is_initial)
		memset(xstate->items + start, 0, end - start);
	else
		memcpy(xstate->items + start, saved + start, end - start);
}

static void copy_xstate(const uint8_t *saved, byte_vector *xstate)
{
	const uint16_t initial_control = INITIAL_X87_CONTROL;
	uint64_t used;

	memcpy(&used, saved + XSAVE_HEADER_OFFSET, sizeof(used));
	memcpy(xstate->items + XSAVE_HEADER_OFFSET, &used, sizeof(used));

	bool x87_is_initial = !(used >> X87_COMPONENT & 1);
	copy_component(xstate, saved, 0, MXCSR_OFFSET, x87_is_initial);
	if (x87_is_initial)
		memcpy(xstate->items, &initial_control, sizeof(initial_control));
	copy_component(xstate, saved, MXCSR_OFFSET, X87_REGISTERS_OFFSET, false);
	copy_component(xstate, saved, X87_REGISTERS_OFFSET, SSE_REGISTERS_OFFSET, x87_is_initial);
	copy_component(xstate, saved, SSE_REGISTERS_OFFSET, SSE_REGISTERS_END,
		       !(used >> SSE_COMPONENT & 1));

	/* cpuid traps in a virtual machine, and a checkpoint may have thousands of threads. */
	static struct extent bounds[XSAVE_COMPONENTS];
	static bool has_bounds;
	for (unsigned i = SSE_COMPONENT + 1; i < XSAVE_COMPONENTS; i++) {
		unsigned size;
		unsigned offset;
		unsigned unused;

		if (!has_bounds &&
		    __get_cpuid_count(XSAVE_LEAF, i, &size, &offset, &unused, &unused) && offset)
			bounds[i] = (struct extent){ offset, offset + size };
		copy_component(xstate, saved, bounds[i].start, bounds[i].end, !(used >> i & 1));
	}
	has_bounds = true;
}

static uint64_t address_after_call(struct full_thread *thread)
{
	struct translator *translator = &full_of_thread(thread)->soft.translator;
	const struct thread_context *context = thread->soft.context;
	LOCK_TRANSLATOR(translator);
	const struct exit *exit =
		cache_exit(&translator->cache, context_word_at(context, context->local->pointer));

	return exit ? exit_target(exit) : 0;
}

void runtime_get_registers(struct full_thread *thread, struct registers *ret, byte_vector *xstate)
{
	const struct thread_context *context = thread->soft.context;
	/* The segment registers are still as at its last stop. */
	struct task task = { .registers = full_task(thread)->registers, .registers_read = true };

	restore_registers(thread->call, &task.registers);
	task.registers.rax = -ENOSYS;
	task.registers.rip = task.registers.rcx = address_after_call(thread);
	task.registers.gs_base = context->own_gs_base;
	host_get_registers(&task, ret);
	copy_xstate((const uint8_t *)context->local + xsave_area_offset(context), xstate);
}

/* Instructions that are single-stepped: a replay must get from the log what it cannot do itself. */
#include "src/source/full/full.h"

#include <Zydis/Zydis.h>
#include <limits.h>

enum {
	/* A far call pushes two words. Any more is a change of stacks. */
	LARGEST_PUSH = 16,
	RED_ZONE_SIZE = 128,
	NEWEST_FRAMES_SIZE = 4096,
	LAHF_FLAGS = 0xd7,
	OVERFLOW_FLAG_BIT = 11,
	/* Zydis does not know how large an XSAVE area is on this processor. */
	SMALLEST_XSAVE_AREA = 576,
};

static uint64_t register_value(const struct user_regs_struct *regs, enum x86_register reg)
{
	const unsigned long long values[] = {
		regs->rax, regs->rcx, regs->rdx, regs->rbx, regs->rsp, regs->rbp,
		regs->rsi, regs->rdi, regs->r8,  regs->r9,  regs->r10, regs->r11,
		regs->r12, regs->r13, regs->r14, regs->r15,
	};

	return values[reg];
}

static uint64_t addressing_value(const struct user_regs_struct *regs, ZydisRegister name,
				 uint64_t next_pc)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (name == ZYDIS_REGISTER_RIP || name == ZYDIS_REGISTER_EIP)
		return next_pc;
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return 0;
	return register_value(regs, whole - ZYDIS_REGISTER_RAX);
}

/* bt and its kin reach beyond their operand, by the number of bits in a register. */
static int64_t bit_displacement(const struct user_regs_struct *regs,
				const ZydisDecodedInstruction *insn,
				const ZydisDecodedOperand *operand)
{
	if (!has_bit_offset(insn, operand))
		return 0;

	unsigned unused = sizeof(uint64_t) * CHAR_BIT - operand->size;
	int64_t bits =
		(int64_t)(addressing_value(regs, operand[1].reg.value, 0) << unused) >> unused;
	return (bits >> __builtin_ctz(operand->size)) * (operand->size / CHAR_BIT);
}

static struct extent extent_of(const struct user_regs_struct *regs,
			       const ZydisDecodedInstruction *insn,
			       const ZydisDecodedOperand *operand, size_t xstate_size)
{
	uint64_t next_pc = regs->rip + insn->length;
	uint64_t size = operand->size / CHAR_BIT;
	uint64_t address =
		addressing_value(regs, operand->mem.base, next_pc) +
		addressing_value(regs, operand->mem.index, next_pc) * operand->mem.scale +
		operand->mem.disp.value + bit_displacement(regs, insn, operand);

	if (insn->address_width < sizeof(address) * CHAR_BIT)
		address = (uint32_t)address;
	if (operand->mem.segment == ZYDIS_REGISTER_FS)
		address += regs->fs_base;
	if (operand->mem.segment == ZYDIS_REGISTER_GS)
		address += regs->gs_base;
	if (size >= SMALLEST_XSAVE_AREA)
		size = xstate_size;
	return (struct extent){ address, address + size };
}

static bool decode(const struct run *run, ZydisDecodedInstruction *insn,
		   ZydisDecodedOperand *operands)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return run->isa == ISA_X86_64 &&
	       ZYAN_SUCCESS(
		       ZydisDecoderDecodeFull(&decoder, run->code, run->sizes[0], insn, operands));
}

static bool may_read_foreign(struct full *full, struct task *task, const struct run *run)
{
	const page_range_vector *foreign =
		full->memory ? &memory_recorder_foreign(full->memory)->ranges : NULL;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;

	if (!foreign || !foreign->count || !decode(run, &insn, operands))
		return false;
	for (const ZydisDecodedOperand *each = operands; each < operands + insn.operand_count;
	     each++) {
		if (!operand_is_read(each))
			continue;

		struct extent read =
			extent_of(task_registers(task), &insn, each, full->xstate_template.count);
		if (each->mem.type != ZYDIS_MEMOP_TYPE_MEM || !each->size ||
		    insn.mnemonic == ZYDIS_MNEMONIC_XLAT ||
		    range_set_overlaps(foreign, (struct page_range){ read.start, read.end }))
			return true;
	}
	return false;
}

bool step_may_touch_shared_memory(struct full_thread *thread)
{
	struct task *task = full_task(thread);
	uint8_t code[MAX_INSN_SIZE];
	uint8_t size = process_read(task->process, host_pc(task), code, sizeof(code));
	struct run run = { .code = code, .sizes = &size, .isa = host_current_isa(task) };
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;

	if (!decode(&run, &insn, operands))
		return false;
	for (const ZydisDecodedOperand *each = operands; each < operands + insn.operand_count;
	     each++) {
		if (each->type != ZYDIS_OPERAND_TYPE_MEMORY || !each->actions ||
		    insn.mnemonic == ZYDIS_MNEMONIC_NOP || each->mem.segment == ZYDIS_REGISTER_FS)
			continue;

		uint64_t address = extent_of(task_registers(task), &insn, each, 0).start;
		if (address - (host_sp(task) - RED_ZONE_SIZE) > NEWEST_FRAMES_SIZE)
			return true;
	}
	return false;
}

/* False if the operands do not tell. */
static bool predict_write(struct task *task, const struct run *run, size_t xstate_size,
			  struct extent *ret)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;

	if (!decode(run, &insn, operands) || insn.mnemonic == ZYDIS_MNEMONIC_INT ||
	    insn.mnemonic == ZYDIS_MNEMONIC_SYSENTER || insn.mnemonic == ZYDIS_MNEMONIC_ENTER)
		return false;

	for (const ZydisDecodedOperand *each = operands; each < operands + insn.operand_count;
	     each++) {
		if (each->type != ZYDIS_OPERAND_TYPE_MEMORY ||
		    !(each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (each->mem.type != ZYDIS_MEMOP_TYPE_MEM || ret->end)
			return false;
		*ret = extent_of(task_registers(task), &insn, each, xstate_size);
	}
	return true;
}

struct bkt_error *step_before(struct source_thread *base, const struct run *insn)
{
	struct stopped_step *step = &full_thread_of(base)->step;
	struct full *full = full_of(base->source);
	struct extent vdso = full->soft.translator.cache.vdso;
	struct insn_shape shape;

	*step = (struct stopped_step){ STEP_IS_REPLAYED, .sp = host_sp(base->task) };

	bool is_decoded =
		insn->isa == ISA_X86_64 && !guest_decode(insn->code, insn->sizes[0], &shape);
	if (is_decoded)
		cpu_level_before_step(base->source->settings->cpu_level, base->task, &shape.insn,
				      &step->masked);
	if (is_decoded && !soft_is_in_odd_mode(base->task) && !shape.insn.is_unrepeatable &&
	    (shape.insn.access.kind == ACCESS_NONE || !may_read_foreign(full, base->task, insn))) {
		step->insn = shape.insn;
		if (insn_is_logged(&shape.insn,
				   insn->address >= vdso.start && insn->address < vdso.end))
			step->kind = STEP_IS_LOGGED;
		return NULL;
	}

	step->kind = STEP_IS_SKIPPED;
	if (predict_write(base->task, insn, full->xstate_template.count, &step->written) ||
	    !full->memory)
		return NULL;
	step->kind = STEP_IS_COMPARED;
	return memory_recorder_begin_comparing(full->memory);
}

static struct bkt_error *log_results(struct full_thread *thread)
{
	const struct user_regs_struct *regs = task_registers(full_task(thread));
	const struct guest_insn *insn = &thread->step.insn;
	uint64_t results[NO_REGISTER + 1];
	size_t count = 0;

	for (enum x86_register reg = RAX; reg < NO_REGISTER; reg++) {
		if (insn->written_registers >> reg & 1)
			results[count++] = register_value(regs, reg);
	}
	if (insn->writes_flags)
		results[count++] = (regs->eflags & LAHF_FLAGS) << CHAR_BIT |
				   (regs->eflags >> OVERFLOW_FLAG_BIT & 1);
	return values_add_results(full_of_thread(thread)->values, results, count);
}

static struct bkt_error *log_skipped(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	const struct stopped_step *step = &thread->step;
	uint64_t sp = host_sp(full_task(thread));

	TRY(log_instructions(thread, EVENT_SKIP));
	if (step->kind == STEP_IS_COMPARED && full->memory)
		TRY(memory_recorder_log_changes(full->memory, full_id(thread)));
	TRY(log_memory(full, full_id(thread), step->written));
	if (step->sp - sp <= LARGEST_PUSH)
		TRY(log_memory(full, full_id(thread), (struct extent){ sp, step->sp }));
	return log_registers(thread);
}

struct bkt_error *step_after(struct source_thread *base)
{
	struct full_thread *thread = full_thread_of(base);
	uint64_t number = thread->logged_number;

	cpu_level_after_step(base->source->settings->cpu_level, base->task, &thread->step.masked);
	if (thread->step.kind == STEP_IS_SKIPPED || thread->step.kind == STEP_IS_COMPARED)
		return log_skipped(thread);

	TRY(log_instructions(thread, EVENT_RUN));
	if (thread->logged_number == number)
		return step_log_repeat(thread);
	return thread->step.kind == STEP_IS_LOGGED ? log_results(thread) : NULL;
}

struct bkt_error *step_log_repeat(struct full_thread *thread)
{
	struct task *task = full_task(thread);
	uint8_t code[MAX_INSN_SIZE];
	size_t size = process_read(task->process, host_pc(task), code, sizeof(code));
	struct insn insn;

	if (!insn_decode(ISA_X86_64, host_pc(task), code, size, &insn) || !insn.repeats)
		return NULL;
	TRY(log_event(full_of_thread(thread),
		      &(struct replay_event){ EVENT_REPEAT, full_id(thread),
					      .count = task_registers(task)->rcx }));
	return log_registers(thread);
}

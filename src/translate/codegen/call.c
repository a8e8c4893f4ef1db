/*
 * Real calls and returns. The processor predicts a return well only if a call went before it. Ours
 * pushes the address of a landing pad, which moves at once from the stack to the thread's return
 * cache. A return goes to the pad that it finds there, which checks that it was the right one.
 */
#include "src/translate/codegen/translation.h"

static void emit_landing_pad(struct translation *work, uint64_t address)
{
	struct builder *builder = &work->builder;
	struct code_writer *out = &builder->out;
	struct machine_state before = builder->now;

	/* This leaves the word under the stack pointer as the program's own return would. */
	builder->now = (struct machine_state){ .spilled = RCX };
	builder_change(builder, STATE_TARGET_SAVED | STATE_UNSTABLE, 0);
	emit_local_without_rex(out, OPCODE_INDIRECT, OPERATION_PUSH, LOCAL_TARGET);
	EMIT(out, OPCODE_POP + RCX);
	builder_change(builder, 0, STATE_UNSTABLE);

	/* Unlike jrcxz, loop goes straight on at a match, and so takes no room in the predictor. */
	compare_rcx(out, address);
	EMIT(out, REX_W, OPCODE_LEA, modrm(MODE_DISPLACEMENT_8, RCX, RCX), 1);
	uint32_t differs = emit_short_jump(out, OPCODE_LOOP);
	emit_local(out, OPCODE_LOAD, RCX, LOCAL_SPILL);
	emit_patch_padding(out, 1);
	emit_jump(out, runtime_layout.lookup);
	work->landing_jump = out->part->used - sizeof(int32_t);
	emit_label(out, differs);
	emit_jump(out, runtime_layout.lookup);
	builder->now = before;
}

static uint64_t return_address(const struct guest_insn *call)
{
	return call->address + call->size;
}

static void emit_real_call(struct translation *work, uint64_t returns_to)
{
	struct code_writer *out = &work->builder.out;

	EMIT(out, OPCODE_CALL);
	struct arena_part displacement = *out->part;
	out->part->used += sizeof(int32_t);
	emit_landing_pad(work, returns_to);
	emit_32(&(struct code_writer){ work->arena, &displacement },
		out->part->used - displacement.used - sizeof(int32_t));

	builder_change(&work->builder, STATE_UNSTABLE, 0);
	emit_local_without_rex(out, OPCODE_POP_MEMORY, 0,
			       LOCAL_RETURN_CACHE +
				       returns_to % RETURN_CACHE_ENTRIES * sizeof(uint64_t));
}

void emit_call(struct translation *work, const struct guest_insn *insn)
{
	/* A call of the next instruction only asks where it is. */
	bool will_return = insn->kind != INSN_CALL || insn->target != return_address(insn);

	if (work->plan->has_real_calls && will_return)
		emit_real_call(work, return_address(insn));
	emit_push_constant(&work->builder.out, return_address(insn));
}

void emit_real_return(struct builder *builder)
{
	struct code_writer *out = &builder->out;

	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_REGISTER, RCX, RCX));
	EMIT(out, PREFIX_GS, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_PUSH, RM_SIB),
	     modrm(SCALE_8, RCX, SIB_NO_BASE));
	emit_32(out, LOCAL_RETURN_CACHE);
	builder_change(builder, STATE_UNSTABLE, 0);
	EMIT(out, OPCODE_RET);
}

bool pops_landing_word(const uint8_t *code)
{
	return code[0] == OPCODE_RET || code[0] == OPCODE_POP + RCX ||
	       (code[0] == PREFIX_GS && code[1] == OPCODE_POP_MEMORY);
}

void add_landing_exit(struct translation *work)
{
	const struct block_plan *plan = work->plan;

	if (work->landing_jump)
		add_exit(work, 0, return_address(&plan->insns[plan->count - 1]),
			 work->landing_jump);
}

/* What a block does where values are recorded: it logs results, and hands system calls over. */
#include "src/translate/codegen/translation.h"

#include <assert.h>

/* The result takes the place of the block's own word, which moves on behind it. */
void emit_result(struct code_writer *out, enum x86_register reg)
{
	EMIT(out, REX_B, OPCODE_STORE_IMMEDIATE, modrm(MODE_MEMORY, 0, R11));
	emit_32(out, RESULT_TAG);
	EMIT(out, REX_W | REX_B | (reg >= R8 ? REX_R : 0), OPCODE_STORE,
	     modrm(MODE_DISPLACEMENT_8, reg, R11), RING_WORD_SIZE);
	EMIT(out, REX_W | REX_R | REX_B, OPCODE_LEA, modrm(MODE_DISPLACEMENT_8, R11, R11),
	     RESULT_WORDS * RING_WORD_SIZE);
}

static void log_register(struct builder *builder, enum x86_register reg)
{
	if (reg != R11) {
		emit_result(&builder->out, reg);
		return;
	}
	builder_spill(builder, RCX);
	emit_local(&builder->out, OPCODE_LOAD, RCX, LOCAL_R11);
	emit_result(&builder->out, RCX);
	builder_unspill(builder);
}

static void log_flags(struct builder *builder)
{
	struct code_writer *out = &builder->out;

	builder_spill(builder, RAX);
	EMIT(out, OPCODE_LAHF, OPCODE_ESCAPE, OPCODE_SETO, modrm(MODE_REGISTER, 0, RAX));
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_WORD, modrm(MODE_REGISTER, RAX, RAX));
	emit_result(out, RAX);
	builder_unspill(builder);
}

/* It has run, so a thread that stops here must go on until its results are logged. */
void begin_logging(struct builder *builder)
{
	builder->now.done++;
	builder_change(builder, STATE_UNSTABLE, 0);
	builder_unspill(builder);
	builder_want_pointer(builder);
}

void log_outputs(struct builder *builder, const struct guest_insn *insn)
{
	for (enum x86_register reg = RAX; reg < NO_REGISTER; reg++) {
		if (insn->written_registers >> reg & 1)
			log_register(builder, reg);
	}
	if (insn->writes_flags)
		log_flags(builder);
}

void translate_logged(struct translation *work, const struct guest_insn *insn)
{
	struct builder *builder = &work->builder;

	if (insn->uses_r11)
		builder_want_r11(builder);
	builder_copy(builder, insn);
	begin_logging(builder);
	log_outputs(builder, insn);
	builder->pointer_is_saved = false;
	log_next_exit(work, true);
	builder_change(builder, 0, STATE_UNSTABLE);
}

/*
 * Its pointers are addresses in the cache, which a replay would not store. swapcontext and libm run
 * it too often for a stop each time, so the pointers are zeroed, here and in the replay.
 */
void translate_fnstenv(struct builder *builder, const struct guest_insn *insn)
{
	struct code_writer *out = &builder->out;

	builder_unspill(builder);
	if (insn->uses_r11)
		builder_want_r11(builder);
	builder_copy(builder, insn);
	builder->now.done++;
	builder_change(builder, STATE_UNSTABLE, 0);
	builder_spill(builder, RCX);
	emit_address_to_rcx(out, insn);
	for (size_t at = X87_POINTERS_START; at < X87_ENVIRONMENT_SIZE; at += sizeof(uint64_t)) {
		EMIT(out, REX_W, OPCODE_STORE_IMMEDIATE, modrm(MODE_DISPLACEMENT_8, 0, RCX), at);
		emit_32(out, 0);
	}
	builder_unspill(builder);
	builder_change(builder, 0, STATE_UNSTABLE);
}

void emit_recorded_syscall(struct code_writer *out)
{
	uint32_t end = out->part->used + RECORDED_SYSCALL_SIZE;

	EMIT(out, REX_W | REX_R, OPCODE_LEA, modrm(MODE_MEMORY, R11, RM_RIP));
	emit_displacement(out, end);
	emit_jump_through_local(out, LOCAL_RECORDER);
	assert(out->part->used == end);
}

/* The code with which a block finds out that the program has rewritten its source. */
#include "src/translate/codegen/translation.h"

void verify_source(struct builder *builder, const struct block_plan *plan)
{
	struct code_writer *out = &builder->out;
	uint8_t code[MAX_BLOCK_INSNS * MAX_INSN_SIZE];
	size_t size = gather_code(plan, code);
	size_t width = size < RING_WORD_SIZE ? 1 : RING_WORD_SIZE;

	builder_free_r11(builder);
	builder_spill(builder, RAX);
	EMIT(out, OPCODE_LAHF, OPCODE_ESCAPE, OPCODE_SETO, modrm(MODE_REGISTER, 0, RAX));
	EMIT(out, PREFIX_GS, OPCODE_STORE, modrm(MODE_MEMORY, RAX, RM_SIB),
	     modrm(SCALE_1, SIB_NO_INDEX, SIB_NO_BASE));
	emit_32(out, LOCAL_FLAGS);
	builder_change(builder, STATE_FLAGS_SPILLED, 0);

	emit_load_constant(out, R11, plan->insns[0].address);
	for (size_t compared = 0; compared < size; compared += width) {
		size_t offset = MIN(compared, size - width);

		EMIT(out, REX_B, width == 1 ? OPCODE_ARITHMETIC_BYTE : OPCODE_ARITHMETIC,
		     modrm(MODE_DISPLACEMENT_32, OPERATION_CMP, R11));
		emit_32(out, offset);
		emit_bytes(out, code + offset, width);
		emit_jump_if(out, CONDITION_NOT_EQUAL, runtime_layout.stale);
	}

	EMIT(out, OPCODE_ADD_AL, OVERFLOW_IF_ONE, OPCODE_SAHF);
	builder_change(builder, 0, STATE_FLAGS_SPILLED);
	builder_unspill(builder);
	builder_want_pointer(builder);
}

/* If we die, the page loses its protection. The thread then leaves as at a miss. */
void verify_watcher(struct builder *builder, const struct block_plan *plan)
{
	struct code_writer *out = &builder->out;

	builder_spill(builder, RCX);
	EMIT(out, PREFIX_GS, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_MEMORY, RCX, RM_SIB),
	     modrm(SCALE_1, SIB_NO_INDEX, SIB_NO_BASE));
	emit_32(out, SHARED_OWNER_DIED);

	uint32_t is_alive = emit_short_jump(out, OPCODE_JRCXZ);
	emit_load_constant(out, RCX, plan->insns[0].address);
	emit_local(out, OPCODE_STORE, RCX, LOCAL_TARGET);
	emit_jump(out, runtime_layout.indirect);
	emit_label(out, is_alive);
	builder_unspill(builder);
}

/* Should a store fault, the saved pointer tells us which block has made it. */
void announce_stores(struct builder *builder, const struct block_plan *plan)
{
	for (size_t i = 0; i < plan->count && !builder->pointer_is_saved; i++) {
		if (!plan->insns[i].stores_outside_stack)
			continue;
		emit_local(&builder->out, OPCODE_STORE, R11, LOCAL_POINTER);
		builder->pointer_is_saved = true;
	}
}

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

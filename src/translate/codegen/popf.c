/* The code before popf, which is stepped only if it sets a flag that our code cannot run under. */
#include "src/translate/codegen/translation.h"

#include <limits.h>

/*
 * Returns the jump that it takes if BIT of the top of the stack is clear, and the lower bits of its
 * byte are too. Those are flags that pushf never stores.
 */
static uint32_t jump_if_clear(struct code_writer *out, unsigned bit)
{
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_DISPLACEMENT_8, RCX, RM_SIB),
	     modrm(SCALE_1, SIB_NO_INDEX, RSP), bit / CHAR_BIT);
	for (unsigned place = bit % CHAR_BIT; place < CHAR_BIT - 1; place++)
		EMIT(out, OPCODE_LEA, modrm(MODE_MEMORY, RCX, RM_SIB), modrm(SCALE_1, RCX, RCX));
	EMIT(out, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_REGISTER, RCX, RCX));
	return emit_short_jump(out, OPCODE_JRCXZ);
}

static void set_local(struct code_writer *out, int32_t offset)
{
	emit_local_without_rex(out, OPCODE_STORE_IMMEDIATE, 0, offset);
	emit_32(out, true);
}

void check_popped_flags(struct builder *builder)
{
	struct code_writer *out = &builder->out;

	builder_want_pointer(builder);
	builder_spill(builder, RCX);
	/* If popf would fault, this does so in the same way. */
	EMIT(out, REX_W, OPCODE_LOAD, modrm(MODE_MEMORY, RCX, RM_SIB),
	     modrm(SCALE_1, SIB_NO_INDEX, RSP));

	uint32_t does_not_trap = jump_if_clear(out, TRAP_FLAG_BIT);
	uint32_t traps = emit_short_jump(out, OPCODE_JMP_SHORT);
	emit_label(out, does_not_trap);
	uint32_t is_harmless = jump_if_clear(out, ALIGNMENT_CHECK_FLAG_BIT);

	emit_label(out, traps);
	set_local(out, LOCAL_WANTS_STEP);
	set_local(out, LOCAL_DRAINING);
	emit_jump(out, out->arena->stubs.used);
	add_ring_stub(out->arena, out->part->used);
	emit_label(out, is_harmless);
	builder_unspill(builder);
}

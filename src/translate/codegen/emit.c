#include "src/translate/codegen/emit.h"

#include <assert.h>

uint32_t emit_literal(struct code_writer *out, uint64_t value)
{
	struct code_writer pool = { out->arena, &out->arena->literals };
	uint32_t offset = pool.part->used;

	emit_bytes(&pool, &value, sizeof(value));
	return offset;
}

static void emit_absolute_operand(struct code_writer *out, unsigned reg, int32_t offset)
{
	EMIT(out, modrm(MODE_MEMORY, reg, RM_SIB), modrm(SCALE_1, SIB_NO_INDEX, SIB_NO_BASE));
	emit_32(out, offset);
}

void emit_local(struct code_writer *out, uint8_t opcode, enum x86_register reg, int32_t offset)
{
	EMIT(out, PREFIX_GS, REX_W | (reg >= R8 ? REX_R : 0), opcode);
	emit_absolute_operand(out, reg, offset);
}

void emit_local_without_rex(struct code_writer *out, uint8_t opcode, unsigned reg, int32_t offset)
{
	EMIT(out, PREFIX_GS, opcode);
	emit_absolute_operand(out, reg, offset);
}

void emit_load_local_byte(struct code_writer *out, int32_t offset)
{
	EMIT(out, PREFIX_GS, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE);
	emit_absolute_operand(out, RCX, offset);
}

void emit_load_constant(struct code_writer *out, enum x86_register reg, uint64_t value)
{
	EMIT(out, REX_W | (reg >= R8 ? REX_B : 0), OPCODE_LOAD_IMMEDIATE + (reg & FIELD_MASK));
	note_relocation(out, RELOCATE_ADDRESS);
	emit_bytes(out, &value, sizeof(value));
}

/* One store of eight bytes, so that the load by the return is forwarded from it. */
void emit_push_constant(struct code_writer *out, uint64_t value)
{
	if (fits_32_bits(value)) {
		EMIT(out, OPCODE_PUSH_IMMEDIATE);
		emit_32(out, value);
		return;
	}
	EMIT(out, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_PUSH, RM_RIP));
	note_relocation(&(struct code_writer){ out->arena, &out->arena->literals },
			RELOCATE_ADDRESS);
	emit_displacement(out, emit_literal(out, value));
}

void emit_add_to_rcx(struct code_writer *out, int32_t value)
{
	EMIT(out, REX_W, OPCODE_LEA, modrm(MODE_DISPLACEMENT_32, RCX, RCX));
	emit_32(out, value);
}

void emit_swap_rcx(struct code_writer *out)
{
	EMIT(out, REX_W, OPCODE_ESCAPE, OPCODE_BSWAP + RCX);
}

void emit_jump(struct code_writer *out, uint32_t offset)
{
	EMIT(out, OPCODE_JMP);
	emit_displacement(out, offset);
}

void emit_jump_if(struct code_writer *out, unsigned condition, uint32_t offset)
{
	EMIT(out, OPCODE_ESCAPE, OPCODE_JCC | condition);
	emit_displacement(out, offset);
}

void emit_jump_through(struct code_writer *out, uint32_t offset)
{
	EMIT(out, OPCODE_INDIRECT, modrm(MODE_MEMORY, OPERATION_JMP, RM_RIP));
	emit_displacement(out, offset);
}

void emit_jump_through_local(struct code_writer *out, int32_t offset)
{
	emit_local_without_rex(out, OPCODE_INDIRECT, OPERATION_JMP, offset);
}

void emit_exit_id(struct code_writer *out, exit_id id)
{
	EMIT(out, REX_B, OPCODE_STORE_IMMEDIATE, modrm(MODE_MEMORY, 0, R11));
	note_relocation(out, RELOCATE_EXIT_ID);
	emit_32(out, id);
}

/* Prefixes, unlike a nop, let the jump still fuse with the comparison before it. */
void emit_patch_padding(struct code_writer *out, unsigned opcode_size)
{
	while ((out->part->used + opcode_size) % CACHE_LINE_SIZE >
	       CACHE_LINE_SIZE - sizeof(int32_t))
		EMIT(out, PREFIX_CS);
}

uint32_t emit_exit_jump(struct code_writer *out)
{
	emit_patch_padding(out, 1);
	emit_jump(out, runtime_layout.direct);
	return out->part->used - sizeof(int32_t);
}

uint32_t emit_short_jump(struct code_writer *out, uint8_t opcode)
{
	EMIT(out, opcode, 0);
	return out->part->used;
}

void emit_label(struct code_writer *out, uint32_t jump)
{
	assert(out->part->used - jump <= INT8_MAX);
	out->arena->bytes[jump - 1] = out->part->used - jump;
}

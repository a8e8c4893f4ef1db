#include "src/replayer/cache/assembler.h"

#include "src/replayer/sandbox/runtime.h"

enum {
	OPERATION_NOT = 2,
};

static uint8_t rex(enum x86_register reg, enum x86_register index, enum x86_register base)
{
	return REX_W | (reg >= R8 ? REX_R : 0) | (index >= R8 && index <= R15 ? REX_X : 0) |
	       (base >= R8 && base <= R15 ? REX_B : 0);
}

/* Relative to the PC, which is shorter than through GS, and has no segment's base to add. */
void put_slot_with_immediate(struct code_buffer *out, uint8_t opcode, unsigned reg, uint32_t slot,
			     uint32_t immediate, size_t size)
{
	PUT(out, rex(reg, RAX, RAX), opcode, modrm(MODE_MEMORY, reg, RM_RIP));
	put_displacement(out, slot - size);
	put_bytes(out, &immediate, size);
}

void put_slot(struct code_buffer *out, uint8_t opcode, unsigned reg, uint32_t slot)
{
	put_slot_with_immediate(out, opcode, reg, slot, 0, 0);
}

void put_constant_in_slot(struct code_buffer *out, uint32_t slot, uint32_t value)
{
	put_slot_with_immediate(out, OPCODE_STORE_IMMEDIATE, 0, slot, value, sizeof(value));
}

void put_constant(struct code_buffer *out, enum x86_register reg, uint64_t value)
{
	PUT(out, rex(RAX, RAX, reg), OPCODE_LOAD_IMMEDIATE + (reg & FIELD_MASK));
	put_bytes(out, &value, sizeof(value));
}

static void put_lea(struct code_buffer *out, enum x86_register reg, enum x86_register base,
		    int32_t value)
{
	bool is_short = value == (int8_t)value;

	PUT(out, rex(reg, RAX, base), OPCODE_LEA,
	    modrm(is_short ? MODE_DISPLACEMENT_8 : MODE_DISPLACEMENT_32, reg, base));
	if ((base & FIELD_MASK) == RM_SIB)
		PUT(out, modrm(SCALE_1, SIB_NO_INDEX, base));
	put_bytes(out, &value, is_short ? 1 : sizeof(value));
}

void put_add(struct code_buffer *out, enum x86_register reg, int32_t value)
{
	put_lea(out, reg, reg, value);
}

static void put_swap_rcx(struct code_buffer *out)
{
	PUT(out, REX_W, OPCODE_ESCAPE, OPCODE_BSWAP + RCX);
}

void put_subtract_from_rcx(struct code_buffer *out, uint64_t value)
{
	int32_t low = (int32_t)-value;
	uint64_t rest = __builtin_bswap64(value + low);

	put_add(out, RCX, low);
	if (rest)
		put_swap_rcx(out);
	while (rest) {
		uint64_t part = MIN(rest, (uint64_t)INT32_MAX + 1);

		put_add(out, RCX, (int32_t)-part);
		rest -= part;
	}
}

/* The top byte of the difference is all ones if it is negative. */
void put_is_r11_enough(struct code_buffer *out, int32_t value)
{
	put_lea(out, RCX, R11, -value);
	PUT(out, REX_W, OPCODE_UNARY, modrm(MODE_REGISTER, OPERATION_NOT, RCX));
	put_swap_rcx(out);
	PUT(out, OPCODE_ESCAPE, OPCODE_MOVZX_BYTE, modrm(MODE_REGISTER, RCX, RCX));
}

void put_address(struct code_buffer *out, const struct memory_operand *operand)
{
	bool has_base = operand->base != NO_REGISTER;
	bool has_index = operand->index != NO_REGISTER;

	if (!has_base && !has_index) {
		put_constant(out, RCX,
			     operand->is_short ? (uint32_t)operand->displacement
					       : (uint64_t)operand->displacement);
		return;
	}
	if (operand->is_short)
		PUT(out, PREFIX_ADDRESS_SIZE);
	PUT(out, rex(RCX, operand->index, operand->base), OPCODE_LEA,
	    modrm(has_base ? MODE_DISPLACEMENT_32 : MODE_MEMORY, RCX, RM_SIB),
	    modrm(__builtin_ctz(operand->scale),
		  has_index ? (unsigned)operand->index : SIB_NO_INDEX,
		  has_base ? (unsigned)operand->base : SIB_NO_BASE));
	put_32(out, operand->displacement);
}

void put_save_flags(struct code_buffer *out)
{
	PUT(out, OPCODE_LAHF, OPCODE_ESCAPE, OPCODE_SETO, modrm(MODE_REGISTER, 0, RAX));
}

void put_restore_flags(struct code_buffer *out)
{
	PUT(out, OPCODE_ADD_AL, RESTORES_OVERFLOW, OPCODE_SAHF);
}

void put_call(struct code_buffer *out, uint32_t routine)
{
	PUT(out, REX_W, OPCODE_LEA, modrm(MODE_MEMORY, RCX, RM_RIP));
	put_32(out, JUMP_SIZE);
	put_jump(out, routine);
}

void set_displacement(const struct code_buffer *out, uint32_t offset, uint32_t target)
{
	uint32_t displacement = target - (offset + sizeof(displacement));

	memcpy(out->bytes + offset, &displacement, sizeof(displacement));
}

uint32_t put_displacement(struct code_buffer *out, uint32_t target)
{
	uint32_t offset = out->used;

	set_displacement(out, offset, target);
	out->used += sizeof(int32_t);
	return offset;
}

uint32_t put_jump(struct code_buffer *out, uint32_t target)
{
	PUT(out, OPCODE_JMP);
	return put_displacement(out, target);
}

uint32_t put_jump_if(struct code_buffer *out, unsigned condition, uint32_t target)
{
	PUT(out, OPCODE_ESCAPE, OPCODE_JCC | condition);
	return put_displacement(out, target);
}

uint32_t put_short_jump(struct code_buffer *out, uint8_t opcode)
{
	PUT(out, opcode, 0);
	return out->used;
}

void put_label(const struct code_buffer *out, uint32_t jump)
{
	out->bytes[jump - 1] = out->used - jump;
}

void put_readdressed(struct code_buffer *out, const struct guest_insn *insn, unsigned mode,
		     unsigned rm, uint32_t displacement)
{
	size_t rest = insn->modrm_at + 1 + sizeof(displacement);

	put_bytes(out, insn->code, insn->modrm_at);
	PUT(out, modrm(mode, insn->code[insn->modrm_at] >> FIELD_SHIFT, rm));
	if (rm == RM_SIB)
		PUT(out, modrm(SCALE_1, SIB_NO_INDEX, SIB_NO_BASE));
	put_32(out, displacement);
	put_bytes(out, insn->code + rest, insn->size - rest);
}

void put_load_target(struct code_buffer *out, const struct guest_insn *insn)
{
	const uint8_t *operand = insn->code + insn->modrm_at;

	if (insn->has_fs)
		PUT(out, PREFIX_FS);
	if (insn->has_short_address)
		PUT(out, PREFIX_ADDRESS_SIZE);
	PUT(out, REX_W | (insn->extends_index ? REX_X : 0) | (insn->extends_base ? REX_B : 0),
	    OPCODE_LOAD, modrm(*operand >> MODE_SHIFT, RCX, *operand));
	put_bytes(out, operand + 1, insn->size - insn->modrm_at - 1);
}

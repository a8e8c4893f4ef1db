/* The pieces that blocks are made of. None of them changes the flags unless it says so. */
#ifndef BACKTRAIL_REPLAYER_CACHE_ASSEMBLER_H
#define BACKTRAIL_REPLAYER_CACHE_ASSEMBLER_H

#include "replay/base/vector.h"
#include "src/replayer/cache/operands.h"

enum {
	OPCODE_TRAP = 0xcc,
	OPCODE_NOP = 0x90,
	OPCODE_ARITHMETIC_SHORT = 0x83,
	OPCODE_EXCHANGE = 0x87,
	OPCODE_UNARY = 0xf7,
	JUMP_SIZE = 5,
};

/* The shared memory, which the process has at ADDRESS. */
struct code_buffer {
	uint8_t *bytes;
	uint64_t address;
	uint32_t used;
};

static inline bool is_32_bits(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static inline void put_bytes(struct code_buffer *out, const void *bytes, size_t size)
{
	memcpy(out->bytes + out->used, bytes, size);
	out->used += size;
}

#define PUT(out, ...)                                                                              \
	put_bytes(out, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline void put_32(struct code_buffer *out, uint32_t value)
{
	put_bytes(out, &value, sizeof(value));
}

/* OPCODE between a 64-bit register, or an operation, and the word at SLOT. */
void put_slot(struct code_buffer *out, uint8_t opcode, unsigned reg, uint32_t slot);
void put_slot_with_immediate(struct code_buffer *out, uint8_t opcode, unsigned reg, uint32_t slot,
			     uint32_t immediate, size_t size);

/* It extends the sign of VALUE. */
void put_constant_in_slot(struct code_buffer *out, uint32_t slot, uint32_t value);

void put_constant(struct code_buffer *out, enum x86_register reg, uint64_t value);
void put_add(struct code_buffer *out, enum x86_register reg, int32_t value);

/* Leaves 0 in rcx if, and only if, it held VALUE. */
void put_subtract_from_rcx(struct code_buffer *out, uint64_t value);

/* Leaves 0 in rcx if, and only if, r11 is below VALUE. */
void put_is_r11_enough(struct code_buffer *out, int32_t value);

/* Leaves the address of OPERAND in rcx, but for the base of its segment. */
void put_address(struct code_buffer *out, const struct memory_operand *operand);

/* The flags to ax, and back. */
void put_save_flags(struct code_buffer *out);
void put_restore_flags(struct code_buffer *out);

/* These three return the offset of their displacement. */
uint32_t put_jump(struct code_buffer *out, uint32_t target);
uint32_t put_jump_if(struct code_buffer *out, unsigned condition, uint32_t target);
uint32_t put_displacement(struct code_buffer *out, uint32_t target);
void set_displacement(const struct code_buffer *out, uint32_t offset, uint32_t target);

/* Jumps to a ROUTINE of the runtime, with rcx where it is to come back. */
void put_call(struct code_buffer *out, uint32_t routine);

/* A jump over a few bytes. Give its result to put_label() where it is to land. */
uint32_t put_short_jump(struct code_buffer *out, uint8_t opcode);
void put_label(const struct code_buffer *out, uint32_t jump);

/* INSN with another way to address its operand: MODE and RM, and then DISPLACEMENT. */
void put_readdressed(struct code_buffer *out, const struct guest_insn *insn, unsigned mode,
		     unsigned rm, uint32_t displacement);

/* Moves to rcx the operand of an indirect jump or call that is not relative to the PC. */
void put_load_target(struct code_buffer *out, const struct guest_insn *insn);

#endif

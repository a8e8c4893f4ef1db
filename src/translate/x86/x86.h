/* The parts of the x86-64 encoding that the translator reads and writes. */
#ifndef BACKTRAIL_TRANSLATE_X86_X86_H
#define BACKTRAIL_TRANSLATE_X86_X86_H

#include <stdint.h>

enum x86_register {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15,
	NO_REGISTER,
};

enum {
	PREFIX_CS = 0x2e, /* Means nothing in 64-bit code. */
	PREFIX_FS = 0x64,
	PREFIX_GS = 0x65,
	PREFIX_OPERAND_SIZE = 0x66,
	PREFIX_ADDRESS_SIZE = 0x67,

	REX = 0x40,
	REX_W = 0x48,
	REX_R = 0x44,
	REX_X = 0x42,
	REX_B = 0x41,

	OPCODE_ADD_AL = 0x04,
	OPCODE_ESCAPE = 0x0f,
	OPCODE_CMP = 0x3b,
	OPCODE_POP = 0x58,
	OPCODE_PUSH_IMMEDIATE = 0x68,
	OPCODE_JCC_SHORT = 0x70,
	OPCODE_ARITHMETIC_BYTE = 0x80,
	OPCODE_ARITHMETIC = 0x81,
	OPCODE_STORE = 0x89,
	OPCODE_LOAD = 0x8b,
	OPCODE_LEA = 0x8d,
	OPCODE_POP_MEMORY = 0x8f,
	OPCODE_POPF = 0x9d,
	OPCODE_SAHF = 0x9e,
	OPCODE_LAHF = 0x9f,
	OPCODE_STOS_BYTE = 0xaa,
	OPCODE_STOS = 0xab,
	OPCODE_LOAD_IMMEDIATE = 0xb8,
	OPCODE_RET = 0xc3,
	OPCODE_STORE_IMMEDIATE_BYTE = 0xc6,
	OPCODE_STORE_IMMEDIATE = 0xc7,
	OPCODE_LOOPNE = 0xe0,
	OPCODE_LOOP = 0xe2,
	OPCODE_JRCXZ = 0xe3,
	OPCODE_CALL = 0xe8,
	OPCODE_JMP = 0xe9,
	OPCODE_JMP_SHORT = 0xeb,
	OPCODE_INDIRECT = 0xff,

	/* After OPCODE_ESCAPE. */
	OPCODE_SYSCALL = 0x05,
	OPCODE_LONG_NOP = 0x1f,
	OPCODE_RDTSC = 0x31,
	OPCODE_JCC = 0x80,
	OPCODE_SETO = 0x90,
	OPCODE_MOVZX_BYTE = 0xb6,
	OPCODE_MOVZX_WORD = 0xb7,
	OPCODE_BSWAP = 0xc8,

	/* In the register field, for opcodes that stand for several operations. */
	OPERATION_JMP = 4,
	OPERATION_PUSH = 6,
	OPERATION_CMP = 7,

	CONDITION_MASK = 0x0f,
	CONDITION_ABOVE_OR_EQUAL = 3,
	CONDITION_NOT_EQUAL = 5,

	MODE_MEMORY = 0,
	MODE_DISPLACEMENT_8 = 1,
	MODE_DISPLACEMENT_32 = 2,
	MODE_REGISTER = 3,
	MODE_SHIFT = 6,
	FIELD_SHIFT = 3,
	FIELD_MASK = 7,
	RM_SIB = 4,
	RM_RIP = 5,
	SIB_NO_INDEX = 4,
	SIB_NO_BASE = 5,
	SCALE_1 = 0,
	SCALE_4 = 2,
	SCALE_8 = 3,
};

/* A SIB byte has the same form, with scale, index and base. */
static inline uint8_t modrm(unsigned mode, unsigned reg, unsigned rm)
{
	return mode << MODE_SHIFT | (reg & FIELD_MASK) << FIELD_SHIFT | (rm & FIELD_MASK);
}

#endif

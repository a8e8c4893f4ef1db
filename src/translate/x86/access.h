/* How an instruction reads memory, which decides what is logged if that memory is foreign. */
#ifndef BACKTRAIL_TRANSLATE_X86_ACCESS_H
#define BACKTRAIL_TRANSLATE_X86_ACCESS_H

#include <stdbool.h>
#include <stdint.h>

/* Recordings depend on these classes, since a replay must expect the same results. */
enum access_kind {
	ACCESS_NONE, /* It reads no memory, or only pops the stack. */
	/* The results are the operand's bytes, eight to each. */
	ACCESS_LOAD,
	/* It also writes them. The results are the bytes afterwards, and then its other outputs. */
	ACCESS_UPDATE,
	/* `rep movs`. Each 8 bytes of its source are a result, and then each element that is left.
	 */
	ACCESS_COPY,
	/* These two have no results, and a replay skips them. The second is always stepped. */
	ACCESS_OTHER,
	ACCESS_INDIRECT, /* Its operand alone does not give its addresses, as with a gather. */
};

struct operand_access {
	uint8_t kind;               /* enum access_kind */
	uint8_t size;               /* Of the operand, or of a string's elements. */
	uint8_t displacement_scale; /* EVEX counts a one-byte displacement in larger units. */
	bool is_on_stack;
};

struct ZydisDecodedInstruction_;
struct ZydisDecodedOperand_;

/* A prefetch, or the like. */
bool insn_only_hints(const struct ZydisDecodedInstruction_ *insn);

/* Whether it is memory that is read, other than by popping the stack. */
bool operand_is_read(const struct ZydisDecodedOperand_ *operand);

/* Whether it is bt or its kin, with the number of the bit in a register. */
bool has_bit_offset(const struct ZydisDecodedInstruction_ *insn,
		    const struct ZydisDecodedOperand_ *operands);

/* INSN and its OPERANDS were decoded from CODE. */
struct operand_access classify_access(const uint8_t *code,
				      const struct ZydisDecodedInstruction_ *insn,
				      const struct ZydisDecodedOperand_ *operands);

#endif

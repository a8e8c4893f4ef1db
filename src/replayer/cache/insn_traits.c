#include "src/replayer/cache/insn_traits.h"

#include <string.h>

#include "src/replayer/cache/assembler.h"

enum {
	PREFIX_ES = 0x26,
	OLD_SEGMENT_MASK = 0xe7, /* The prefixes for CS, SS and DS differ in the other bits. */
	PREFIX_LOCK = 0xf0,
	PREFIX_REPNE = 0xf2,
	PREFIX_REP = 0xf3,
	REX_MASK = 0xf0,
	OPCODE_CMP_LAST = 0x3d,
	OPCODE_TEST_BYTE = 0x84,
	OPCODE_TEST = 0x85,
	OPCODE_MOVS_BYTE = 0xa4,
	OPCODE_CMPS = 0xa7,
	OPCODE_SCAS = 0xaf,
	OPCODE_UNARY_BYTE = 0xf6,
	OPERATION_TEST = 0,
	OPERATION_ADC = 2,
	OPERATION_SBB = 3,
	ARITHMETIC_FORMS = 6,
};

static bool is_prefix(uint8_t byte)
{
	return (byte & REX_MASK) == REX || (byte & OLD_SEGMENT_MASK) == PREFIX_ES ||
	       byte == PREFIX_FS || byte == PREFIX_OPERAND_SIZE || byte == PREFIX_ADDRESS_SIZE ||
	       byte == PREFIX_LOCK || byte == PREFIX_REPNE || byte == PREFIX_REP;
}

/* Its first byte after the usual prefixes. */
static uint8_t first_opcode(const struct guest_insn *insn)
{
	size_t at = 0;

	while (at + 1 < insn->size && is_prefix(insn->code[at]))
		at++;
	return insn->code[at];
}

bool insn_repeats(const struct guest_insn *insn)
{
	uint8_t opcode = first_opcode(insn);
	bool is_string = (opcode >= OPCODE_MOVS_BYTE && opcode <= OPCODE_CMPS) ||
			 (opcode >= OPCODE_STOS_BYTE && opcode <= OPCODE_SCAS);

	return is_string && (memchr(insn->code, PREFIX_REP, insn->size) ||
			     memchr(insn->code, PREFIX_REPNE, insn->size));
}

static bool reads_carry(unsigned operation)
{
	return operation == OPERATION_ADC || operation == OPERATION_SBB;
}

bool insn_overwrites_flags(const struct guest_insn *insn)
{
	uint8_t opcode = first_opcode(insn);
	unsigned operation = insn->code[insn->modrm_at] >> FIELD_SHIFT & FIELD_MASK;

	if (opcode == OPCODE_ARITHMETIC_BYTE || opcode == OPCODE_ARITHMETIC ||
	    opcode == OPCODE_ARITHMETIC_SHORT)
		return !reads_carry(operation);
	/* The first opcodes come in rows, one for each of those operations. */
	if (opcode <= OPCODE_CMP_LAST && (opcode & FIELD_MASK) < ARITHMETIC_FORMS)
		return !reads_carry(opcode >> FIELD_SHIFT);
	if (opcode == OPCODE_UNARY_BYTE || opcode == OPCODE_UNARY)
		return insn->resets_flags || operation == OPERATION_TEST;
	return insn->resets_flags || opcode == OPCODE_TEST_BYTE || opcode == OPCODE_TEST;
}

/* No instruction with a memory operand uses all three. */
enum x86_register insn_unused_base(const struct guest_insn *insn)
{
	unsigned bank = insn->extends_base ? R8 : RAX;

	if (!(insn->registers >> (bank + RSI) & 1))
		return bank + RSI;
	return bank + (insn->registers >> (bank + RDI) & 1 ? RCX : RDI);
}

#include "src/target/dataflow/x86/operands.h"

#include <limits.h>

enum {
	FLAG_DIRECTION = 1 << 10,
	SHORT_ADDRESS_BITS = 32,
	MASK_BITS = 64,
	TOP_BIT = 0x80,
};

bool decode_insn(const uint8_t *code, size_t size, uint64_t pc, struct decoded_insn *ret)
{
	ZydisDecoder decoder;

	ret->pc = pc;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, size, &ret->info, ret->operands))) {
		*ret = (struct decoded_insn){ pc };
		return false;
	}
	/* Those of hints are never accessed. */
	if (ret->info.mnemonic == ZYDIS_MNEMONIC_NOP ||
	    ret->info.meta.category == ZYDIS_CATEGORY_PREFETCH)
		ret->info.operand_count = ret->info.operand_count_visible = 0;
	return true;
}

bool insn_has_rep(const struct decoded_insn *insn)
{
	return insn->info.attributes &
	       (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

static bool mnemonic_contains(const struct decoded_insn *insn, const char *text)
{
	return insn->info.operand_count && operand_is_memory(insn->operands) &&
	       strstr(ZydisMnemonicGetString(insn->info.mnemonic), text);
}

bool insn_restores_vectors(const struct decoded_insn *insn)
{
	return mnemonic_contains(insn, "xrstor");
}

bool insn_saves_vectors(const struct decoded_insn *insn)
{
	return mnemonic_contains(insn, "xsave");
}

struct place zydis_register_place(ZydisRegister name)
{
	static const uint8_t by_encoding[] = { INDEX_RAX, INDEX_RCX, INDEX_RDX, INDEX_RBX,
					       INDEX_RSP, INDEX_RBP, INDEX_RSI, INDEX_RDI };
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	uint8_t size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / CHAR_BIT;

	if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
		return (struct place){ PLACE_VECTOR, whole - ZYDIS_REGISTER_ZMM0, 0, size };
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return (struct place){ PLACE_NONE };

	unsigned encoding = whole - ZYDIS_REGISTER_RAX;
	bool is_high = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
	return (struct place){ PLACE_REGISTER,
			       encoding < ARRAY_SIZE(by_encoding) ? by_encoding[encoding]
								  : encoding,
			       is_high, size };
}

uint64_t register_value(const struct thread_values *values, struct place place)
{
	const uint8_t *bytes = place.kind == PLACE_VECTOR
				       ? values->vector.vectors[place.index]
				       : (const uint8_t *)&values->general.values[place.index];
	uint64_t value = 0;

	memcpy(&value, bytes + place.offset, MIN(place.size, sizeof(value)));
	return value;
}

static uint64_t general_value(const struct registers *registers, ZydisRegister name)
{
	struct place place = zydis_register_place(name);

	return place.kind == PLACE_REGISTER ? registers->values[place.index] : 0;
}

uint64_t operand_address(const struct decoded_insn *insn, const ZydisDecodedOperand *operand,
			 const struct registers *registers)
{
	bool is_hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
	bool uses_sp = operand->mem.base == ZYDIS_REGISTER_RSP;
	uint64_t address =
		operand->mem.disp.value + general_value(registers, operand->mem.base) +
		general_value(registers, operand->mem.index) * MAX(operand->mem.scale, 1);

	if (operand->mem.base == ZYDIS_REGISTER_RIP)
		address += insn->pc + insn->info.length;
	if (uses_sp && is_hidden && operand_is_written(operand))
		address -= operand->size / CHAR_BIT;
	if (uses_sp && !is_hidden && insn->info.mnemonic == ZYDIS_MNEMONIC_POP)
		address += operand->size / CHAR_BIT;
	if (insn->info.mnemonic == ZYDIS_MNEMONIC_XLAT)
		address += (uint8_t)registers->values[INDEX_RAX];
	if (insn->info.address_width == SHORT_ADDRESS_BITS && !(uses_sp && is_hidden))
		address = (uint32_t)address;
	if (operand->mem.segment == ZYDIS_REGISTER_FS)
		address += registers->values[INDEX_FS_BASE];
	if (operand->mem.segment == ZYDIS_REGISTER_GS)
		address += registers->values[INDEX_GS_BASE];
	return address;
}

struct place operand_place(const struct decoded_insn *insn, const ZydisDecodedOperand *operand,
			   const struct registers *registers)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return zydis_register_place(operand->reg.value);
	if (!operand_is_memory(operand))
		return (struct place){ PLACE_NONE };
	return place_in_memory(operand_address(insn, operand, registers),
			       MIN(operand->size / CHAR_BIT, UINT8_MAX));
}

struct extent_mask operand_extent(const struct decoded_insn *insn,
				  const ZydisDecodedOperand *operand,
				  const struct registers *registers)
{
	uint64_t unit = operand->size / CHAR_BIT;
	struct extent_mask extent = { operand_address(insn, operand, registers), unit, UINT64_MAX };

	if (!insn_has_rep(insn))
		return extent;
	extent.size *= registers->values[INDEX_RCX];
	if (registers->values[INDEX_FLAGS] & FLAG_DIRECTION)
		extent.start -= extent.size - unit;
	return extent;
}

/* The size of the elements whose top bits, in operand 1, are the mask; or 0. */
static unsigned vector_mask_unit(ZydisMnemonic mnemonic)
{
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVDQU:
		return sizeof(uint8_t);
	case ZYDIS_MNEMONIC_VMASKMOVPS:
	case ZYDIS_MNEMONIC_VPMASKMOVD:
		return sizeof(uint32_t);
	case ZYDIS_MNEMONIC_VMASKMOVPD:
	case ZYDIS_MNEMONIC_VPMASKMOVQ:
		return sizeof(uint64_t);
	default:
		return 0;
	}
}

uint64_t insn_selected_bytes(const struct decoded_insn *insn, const struct thread_values *values)
{
	bool is_evex = insn->info.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
	unsigned opmask = is_evex ? insn->info.raw.evex.aaa : 0;
	unsigned unit = opmask ? insn->operands[0].element_size / CHAR_BIT
			       : vector_mask_unit(insn->info.mnemonic);
	uint64_t bits = values->vector.opmasks[opmask];
	uint64_t selected = 0;

	if (!unit)
		return UINT64_MAX;
	for (unsigned byte = 0; byte < MASK_BITS; byte++) {
		unsigned element = byte / unit;
		bool is_selected;

		if (!opmask) {
			struct place mask = zydis_register_place(insn->operands[1].reg.value);

			is_selected = values->vector.vectors[mask.index][(element + 1) * unit - 1] &
				      TOP_BIT;
		} else if (insn->info.meta.category == ZYDIS_CATEGORY_COMPRESS) {
			is_selected = element < (unsigned)__builtin_popcountll(bits);
		} else {
			is_selected = bits >> element & 1;
		}
		selected |= (uint64_t)is_selected << byte;
	}
	return selected;
}

struct place insn_chief_operand(const struct decoded_insn *insn, const struct registers *registers)
{
	switch (insn->info.mnemonic) {
	case ZYDIS_MNEMONIC_RET:
		return place_in_memory(registers->values[INDEX_RSP], sizeof(uint64_t));
	case ZYDIS_MNEMONIC_CALL:
	case ZYDIS_MNEMONIC_JMP:
	case ZYDIS_MNEMONIC_DIV:
	case ZYDIS_MNEMONIC_IDIV:
		return operand_place(insn, &insn->operands[0], registers);
	default:
		return (struct place){ PLACE_NONE };
	}
}

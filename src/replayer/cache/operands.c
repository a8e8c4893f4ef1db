#include "src/replayer/cache/operands.h"

#include <Zydis/Zydis.h>
#include <limits.h>

#include "replay/base/util.h"

enum {
	ADDRESS_BITS_SHORT = 32,
	OPCODE_HAS_WIDE_INDICES = 1, /* Among the gathers and scatters. */
};

static enum x86_register general_register(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	return whole - ZYDIS_REGISTER_RAX;
}

static void describe_indices(const ZydisDecodedInstruction *insn,
			     const ZydisDecodedOperand *operands,
			     const ZydisDecodedOperand *operand, struct memory_operand *ret)
{
	ret->index_vector = ZydisRegisterGetId(operand->mem.index);
	ret->index_size =
		insn->opcode & OPCODE_HAS_WIDE_INDICES ? sizeof(int64_t) : sizeof(int32_t);
	ret->element_size = ret->size;
	ret->element_count =
		insn->avx.vector_length / CHAR_BIT / MAX(ret->index_size, ret->element_size);
	if (insn->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX)
		ret->mask_vector = ZydisRegisterGetId(operands[2].reg.value);
}

static void describe_elements(const ZydisDecodedInstruction *insn,
			      const ZydisDecodedOperand *operands,
			      const ZydisDecodedOperand *operand, struct memory_operand *ret)
{
	ret->element_count = 1;
	if (insn->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX &&
	    insn->avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID)
		ret->opmask = insn->raw.evex.aaa;
	ret->is_packed = insn->meta.category == ZYDIS_CATEGORY_COMPRESS ||
			 insn->meta.category == ZYDIS_CATEGORY_EXPAND;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_MASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVDQU:
		ret->mask_vector = ZydisRegisterGetId(operands[1].reg.value);
		ret->element_size = 1;
		ret->element_count = ret->size;
		return;
	case ZYDIS_MNEMONIC_VMASKMOVPD:
	case ZYDIS_MNEMONIC_VMASKMOVPS:
	case ZYDIS_MNEMONIC_VPMASKMOVD:
	case ZYDIS_MNEMONIC_VPMASKMOVQ:
		ret->mask_vector = ZydisRegisterGetId(operands[1].reg.value);
		break;
	case ZYDIS_MNEMONIC_BT:
	case ZYDIS_MNEMONIC_BTC:
	case ZYDIS_MNEMONIC_BTR:
	case ZYDIS_MNEMONIC_BTS:
		if (operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)
			ret->bit_offset = general_register(operands[1].reg.value);
		return;
	default:
		break;
	}
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
		describe_indices(insn, operands, operand, ret);
	} else if (ret->opmask || ret->mask_vector != NO_VECTOR) {
		ret->element_size = operand->element_size / CHAR_BIT;
		ret->element_count = operand->element_count;
	}
}

static struct memory_operand describe(const struct guest_insn *guest,
				      const ZydisDecodedInstruction *insn,
				      const ZydisDecodedOperand *operands,
				      const ZydisDecodedOperand *operand)
{
	bool is_hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
	struct memory_operand ret = {
		.base = general_register(operand->mem.base),
		.index = general_register(operand->mem.index),
		.scale = MAX(operand->mem.scale, 1),
		.displacement = operand->mem.disp.value,
		.size = operand->size / CHAR_BIT,
		.reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
		.writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
		.has_fs = operand->mem.segment == ZYDIS_REGISTER_FS,
		.repeats = insn->attributes &
			   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
		.mask_vector = NO_VECTOR,
		.index_vector = NO_VECTOR,
		.bit_offset = NO_REGISTER,
		.adds_al = insn->mnemonic == ZYDIS_MNEMONIC_XLAT,
	};
	bool is_stack = is_hidden && ret.base == RSP;

	ret.is_short = insn->address_width == ADDRESS_BITS_SHORT && !is_stack;
	if (operand->mem.base == ZYDIS_REGISTER_RIP)
		ret.displacement = (int64_t)guest->target;
	/* A push writes below the stack pointer, and a pop moves it before it finds its operand. */
	if (is_stack && ret.writes)
		ret.displacement -= ret.size;
	else if (!is_hidden && ret.base == RSP && insn->mnemonic == ZYDIS_MNEMONIC_POP)
		ret.displacement += ret.size;
	describe_elements(insn, operands, operand, &ret);
	return ret;
}

size_t find_memory_operands(const struct guest_insn *insn,
			    struct memory_operand ret[MAX_MEMORY_OPERANDS])
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;
	size_t count = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(
		    ZydisDecoderDecodeFull(&decoder, insn->code, insn->size, &decoded, operands)) ||
	    insn_only_hints(&decoded))
		return 0;
	for (size_t i = 0; i < decoded.operand_count && count < MAX_MEMORY_OPERANDS; i++) {
		const ZydisDecodedOperand *operand = &operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size &&
		    (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ||
		     operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB))
			ret[count++] = describe(insn, &decoded, operands, operand);
	}
	return count;
}

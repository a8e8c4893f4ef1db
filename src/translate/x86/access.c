#include "src/translate/x86/access.h"

#include <Zydis/Zydis.h>
#include <limits.h>
#include <string.h>

#include "src/translate/x86/foreign.h"

enum {
	WORD_SIZE = sizeof(uint64_t),
	LARGEST_UPDATE = 2 * WORD_SIZE,
};

bool insn_only_hints(const ZydisDecodedInstruction *insn)
{
	return insn->meta.category == ZYDIS_CATEGORY_WIDENOP ||
	       insn->meta.category == ZYDIS_CATEGORY_NOP ||
	       insn->meta.category == ZYDIS_CATEGORY_PREFETCH ||
	       insn->meta.category == ZYDIS_CATEGORY_CLFLUSHOPT ||
	       insn->meta.category == ZYDIS_CATEGORY_CLWB ||
	       insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
}

bool operand_is_read(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
		return false;
	return operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
	       (operand->mem.base != ZYDIS_REGISTER_RSP && operand->mem.base != ZYDIS_REGISTER_RBP);
}

bool has_bit_offset(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands)
{
	return (insn->mnemonic == ZYDIS_MNEMONIC_BT || insn->mnemonic == ZYDIS_MNEMONIC_BTC ||
		insn->mnemonic == ZYDIS_MNEMONIC_BTR || insn->mnemonic == ZYDIS_MNEMONIC_BTS) &&
	       operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
}

static enum access_kind kind_of(const ZydisDecodedInstruction *insn,
				const ZydisDecodedOperand *operands,
				const ZydisDecodedOperand *operand)
{
	unsigned size = operand->size / CHAR_BIT;
	bool is_whole_words = size % WORD_SIZE == 0 || (size < WORD_SIZE && !(size & (size - 1)));

	if (insn->address_width != WORD_SIZE * CHAR_BIT || !size || size > LARGEST_ACCESS)
		return ACCESS_INDIRECT;
	if (insn->meta.category == ZYDIS_CATEGORY_STRINGOP) {
		bool copies = operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY && operand != operands;

		return copies && (insn->attributes & ZYDIS_ATTRIB_HAS_REP) ? ACCESS_COPY
									   : ACCESS_INDIRECT;
	}
	if (!(insn->attributes & ZYDIS_ATTRIB_HAS_MODRM) ||
	    operand->mem.type != ZYDIS_MEMOP_TYPE_MEM || has_bit_offset(insn, operands) ||
	    operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
		return ACCESS_INDIRECT;
	if (insn->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE || !is_whole_words ||
	    insn->length == ZYDIS_MAX_INSTRUCTION_LENGTH)
		return ACCESS_OTHER;
	if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return ACCESS_LOAD;
	return size <= LARGEST_UPDATE ? ACCESS_UPDATE : ACCESS_OTHER;
}

/* Zydis gives only the product, so it is asked about a displacement of 1. */
static uint8_t displacement_scale(const uint8_t *code, const ZydisDecodedInstruction *insn,
				  size_t index)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint8_t changed[ZYDIS_MAX_INSTRUCTION_LENGTH];
	ZydisDecodedInstruction again;
	ZydisDecoder decoder;

	if (insn->encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX || insn->raw.disp.size != CHAR_BIT)
		return 1;
	memcpy(changed, code, insn->length);
	changed[insn->raw.disp.offset] = 1;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderDecodeFull(&decoder, changed, insn->length, &again, operands);
	return operands[index].mem.disp.value;
}

struct operand_access classify_access(const uint8_t *code, const ZydisDecodedInstruction *insn,
				      const ZydisDecodedOperand *operands)
{
	for (size_t i = 0; i < insn->operand_count; i++) {
		if (!operand_is_read(&operands[i]) || insn_only_hints(insn))
			continue;
		return (struct operand_access){
			.kind = kind_of(insn, operands, &operands[i]),
			.size = operands[i].size / CHAR_BIT,
			.displacement_scale = displacement_scale(code, insn, i),
			.is_on_stack = operands[i].mem.base == ZYDIS_REGISTER_RSP,
		};
	}
	return (struct operand_access){ ACCESS_NONE };
}

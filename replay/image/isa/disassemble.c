#include "replay/image/isa/disassemble.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <string.h>

#include "replay/base/util.h"
#include "replay/image/isa/insn.h"

enum {
	ISA_COUNT = ISA_T32 + 1,
};

struct disassembler {
	csh handles[ISA_COUNT]; /* Opened when first needed. */
};

struct bkt_error *disassembler_create(struct disassembler **ret)
{
	*ret = calloc(1, sizeof(**ret));
	return *ret ? NULL : error_no_memory();
}

void disassembler_destroy(struct disassembler *disassembler)
{
	if (!disassembler)
		return;
	for (size_t i = 0; i < ISA_COUNT; i++) {
		if (disassembler->handles[i])
			cs_close(&disassembler->handles[i]);
	}
	free(disassembler);
}

static void set_text(struct insn_text *ret, const char *mnemonic, const char *operands)
{
	if (operands[0])
		snprintf(ret->text, sizeof(ret->text), "%-6s %s", mnemonic, operands);
	else
		snprintf(ret->text, sizeof(ret->text), "%s", mnemonic);
}

/* CODE is exactly one instruction: capstone's opinion counts only if it agrees on that. */
static bool format_with_capstone(csh *handle, enum isa isa, enum asm_syntax syntax,
				 uint64_t address, const uint8_t *code, struct insn_text *ret)
{
	static const struct {
		cs_arch arch;
		cs_mode mode;
	} modes[ISA_COUNT] = {
		[ISA_X86_64] = { CS_ARCH_X86, CS_MODE_64 },
		[ISA_X86_32] = { CS_ARCH_X86, CS_MODE_32 },
		[ISA_A64] = { CS_ARCH_ARM64, CS_MODE_ARM },
		[ISA_A32] = { CS_ARCH_ARM, CS_MODE_ARM },
		[ISA_T32] = { CS_ARCH_ARM, CS_MODE_THUMB },
	};
	cs_insn *decoded;

	if (!*handle && cs_open(modes[isa].arch, modes[isa].mode, handle) != CS_ERR_OK)
		return false;
	if (isa_is_x86(isa))
		cs_option(*handle, CS_OPT_SYNTAX,
			  syntax == SYNTAX_ATT ? CS_OPT_SYNTAX_ATT : CS_OPT_SYNTAX_INTEL);
	if (cs_disasm(*handle, code, ret->size, address, 1, &decoded) != 1)
		return false;

	bool agrees = decoded->size == ret->size;

	if (agrees)
		set_text(ret, decoded->mnemonic, decoded->op_str);
	cs_free(decoded, 1);
	return agrees;
}

struct zydis_insn {
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode_operands(enum isa isa, const uint8_t *code, size_t size, struct zydis_insn *ret)
{
	ZydisDecoder decoder;

	if (isa == ISA_X86_64)
		ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	else
		ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
	return ZYAN_SUCCESS(
		ZydisDecoderDecodeFull(&decoder, code, size, &ret->decoded, ret->operands));
}

static bool format_with_zydis(const struct zydis_insn *insn, enum asm_syntax syntax,
			      uint64_t address, struct insn_text *ret)
{
	char text[MAX_INSN_TEXT / 2];
	ZydisFormatter formatter;

	ZydisFormatterInit(&formatter, syntax == SYNTAX_ATT ? ZYDIS_FORMATTER_STYLE_ATT
							    : ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL,
				  ZYAN_TRUE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  (ZyanUPointer)ZYDIS_PADDING_DISABLED);
	if (ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &insn->decoded, insn->operands,
							insn->decoded.operand_count_visible, text,
							sizeof(text), address, NULL)))
		return false;

	char *operands = text;
	const char *mnemonic = strsep(&operands, " ");

	set_text(ret, mnemonic, operands ? operands : "");
	return true;
}

static void find_data_reference(const struct zydis_insn *insn, uint64_t address,
				struct insn_text *ret)
{
	for (unsigned i = 0; i < insn->decoded.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &insn->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.base == ZYDIS_REGISTER_RIP) {
			ret->reference = REFERENCE_DATA;
			ret->address = address + ret->size + (uint64_t)operand->mem.disp.value;
		}
	}
}

/* An Arm instruction that is newer than capstone still has a size, and perhaps a kind. */
static void format_as_word(enum isa isa, const uint8_t *code, struct insn_text *ret)
{
	uint32_t low = code[0] | (uint32_t)code[1] << 8;
	uint32_t high = ret->size > 2 ? code[2] | (uint32_t)code[3] << 8 : 0;
	bool swap_halves = isa == ISA_T32 && ret->size > 2;

	snprintf(ret->text, sizeof(ret->text), ".inst  0x%0*x", 2 * ret->size,
		 swap_halves ? low << 16 | high : high << 16 | low);
}

bool disassemble(struct disassembler *disassembler, enum isa isa, enum asm_syntax syntax,
		 uint64_t address, const uint8_t *code, size_t size, struct insn_text *ret)
{
	struct zydis_insn x86;
	struct insn insn;

	*ret = (struct insn_text){ .text = "(bad)", .size = 1 };
	if (!insn_decode(isa, address, code, size, &insn))
		return false;
	ret->size = insn.size;

	bool has_text =
		format_with_capstone(&disassembler->handles[isa], isa, syntax, address, code, ret);

	if (isa_is_x86(isa)) {
		if (!decode_operands(isa, code, size, &x86))
			return has_text;
		if (!has_text && !format_with_zydis(&x86, syntax, address, ret))
			return false;
		find_data_reference(&x86, address, ret);
	} else if (!has_text) {
		format_as_word(isa, code, ret);
		return true;
	}
	if (insn_is_direct(insn.kind)) {
		ret->reference = REFERENCE_BRANCH;
		ret->address = insn.target;
	}
	return true;
}

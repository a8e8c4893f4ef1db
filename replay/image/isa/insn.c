#include "replay/image/isa/insn.h"

#include <Zydis/Zydis.h>

#include "replay/image/isa/insn_private.h"

enum {
	PREFIX_REPNE = 0xf2,
	PREFIX_REP = 0xf3,
	OPCODE_FAR_CALL = 0x9a,
	OPCODE_FAR_JUMP = 0xea,
	OPCODE_FAR_RETURN_IMMEDIATE = 0xca,
	OPCODE_FAR_RETURN = 0xcb,
	OPCODE_INDIRECT = 0xff,
	MODRM_FAR_CALL = 3,
	MODRM_FAR_JUMP = 5,
};

static bool is_far(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->opcode) {
	case OPCODE_FAR_CALL:
	case OPCODE_FAR_JUMP:
	case OPCODE_FAR_RETURN:
	case OPCODE_FAR_RETURN_IMMEDIATE:
		return true;
	case OPCODE_INDIRECT:
		return decoded->raw.modrm.reg == MODRM_FAR_CALL ||
		       decoded->raw.modrm.reg == MODRM_FAR_JUMP;
	default:
		return false;
	}
}

static enum insn_kind kind_of(const ZydisDecodedInstruction *decoded)
{
	bool is_direct = decoded->raw.imm[0].is_relative;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		if (is_far(decoded))
			return INSN_FAR;
		return is_direct ? INSN_CALL : INSN_CALL_INDIRECT;
	case ZYDIS_MNEMONIC_JMP:
		if (is_far(decoded))
			return INSN_FAR;
		return is_direct ? INSN_JUMP : INSN_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return is_far(decoded) ? INSN_FAR : INSN_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return INSN_SYSCALL;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_INTO:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSEXIT:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_VMCALL:
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return INSN_FAR;
	case ZYDIS_MNEMONIC_XBEGIN: /* Its target is reached by an abort, not by a branch. */
		return INSN_PLAIN;
	default:
		return is_direct ? INSN_CONDITIONAL : INSN_PLAIN;
	}
}

static bool is_string_operation(const ZydisDecodedInstruction *decoded)
{
	uint8_t opcode = decoded->opcode;
	bool is_ins_or_outs = opcode >= 0x6c && opcode <= 0x6f;
	bool is_movs_or_cmps = opcode >= 0xa4 && opcode <= 0xa7;
	bool is_stos_lods_or_scas = opcode >= 0xaa && opcode <= 0xaf;

	return decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
	       (is_ins_or_outs || is_movs_or_cmps || is_stos_lods_or_scas);
}

static bool has_rep_prefix(const ZydisDecodedInstruction *decoded)
{
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++) {
		uint8_t prefix = decoded->raw.prefixes[i].value;

		if (prefix == PREFIX_REP || prefix == PREFIX_REPNE)
			return true;
	}
	return false;
}

static bool decode_x86(bool is_64_bit, uint64_t address, const uint8_t *code, size_t size,
		       struct insn *ret)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder,
			 is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)))
		return false;

	*ret = (struct insn){
		.size = decoded.length,
		.kind = kind_of(&decoded),
		.repeats = is_string_operation(&decoded) && has_rep_prefix(&decoded),
	};
	if (insn_is_direct(ret->kind)) {
		uint64_t target = address + decoded.length + decoded.raw.imm[0].value.u;

		ret->target = is_64_bit ? target : (uint32_t)target;
	}
	return true;
}

bool insn_decode(enum isa isa, uint64_t address, const uint8_t *code, size_t size, struct insn *ret)
{
	if (isa_is_x86(isa))
		return decode_x86(isa == ISA_X86_64, address, code, size, ret);
	return insn_decode_arm(isa, address, code, size, ret);
}

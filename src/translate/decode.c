#include "src/translate/decode.h"

#include <Zydis/Zydis.h>
#include <pthread.h>
#include <string.h>

#include "src/translate/runtime.h"
#include "src/translate/x86.h"

enum {
	SEGMENT_GS = 5, /* In the register field of a move to a segment register. */
	OPCODE_LOAD_SEGMENT = 0x8e,
	OPCODE_POP_GS = 0xa9,
	OPCODE_RET_POPPING = 0xc2,
	OPCODE_RET = 0xc3,
	OPERATION_FAR_CALL = 3,
	OPERATION_FAR_JMP = 5,
	VVVV_MASK = 15,
};

struct full_insn {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The bits that widen register fields, whichever prefix holds them. */
struct extensions {
	bool reg;
	bool index;
	bool base;
	unsigned third_register;
};

static ZydisDecoder quick_decoder;
static ZydisDecoder full_decoder;

static void init_decoders(void)
{
	ZydisDecoderInit(&full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	quick_decoder = full_decoder;
	ZydisDecoderEnableMode(&quick_decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

static void decode_in_full(const struct guest_insn *insn, struct full_insn *ret)
{
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&full_decoder, insn->code, insn->size, &ret->insn,
					       ret->operands)))
		ret->insn.operand_count = 0;
}

static unsigned register_bit(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return 0;
	return 1U << (whole - ZYDIS_REGISTER_RAX);
}

unsigned guest_registers_used(const struct guest_insn *insn)
{
	struct full_insn full;
	unsigned used = 0;

	decode_in_full(insn, &full);
	for (size_t i = 0; i < full.insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &full.operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
			used |= register_bit(operand->reg.value);
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			used |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
	}
	return used;
}

bool guest_stores_outside_stack(const struct guest_insn *insn)
{
	struct full_insn full;

	decode_in_full(insn, &full);
	for (size_t i = 0; i < full.insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &full.operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    operand->mem.base != ZYDIS_REGISTER_RSP)
			return true;
	}
	return false;
}

#define INVERTED_EXTENSIONS(prefix)                                                                \
	((struct extensions){ !(prefix).R, !(prefix).X, !(prefix).B, ~(prefix).vvvv & VVVV_MASK })

static struct extensions extensions_of(const ZydisDecodedInstruction *insn)
{
	switch (insn->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		return INVERTED_EXTENSIONS(insn->raw.vex);
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		return INVERTED_EXTENSIONS(insn->raw.evex);
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		return INVERTED_EXTENSIONS(insn->raw.xop);
	default:
		if (!(insn->attributes & ZYDIS_ATTRIB_HAS_REX))
			return (struct extensions){ 0 };
		return (struct extensions){ insn->raw.rex.R, insn->raw.rex.X, insn->raw.rex.B };
	}
}

/* A field that holds 11 may mean another kind of register, but without one r11 is not used. */
static bool may_use_r11(const ZydisDecodedInstruction *insn, struct extensions extended)
{
	const unsigned low_bits = R11 & FIELD_MASK;
	bool has_modrm = insn->attributes & ZYDIS_ATTRIB_HAS_MODRM;
	bool has_sib = insn->attributes & ZYDIS_ATTRIB_HAS_SIB;
	unsigned base = has_modrm ? insn->raw.modrm.rm : insn->opcode & FIELD_MASK;

	if (has_sib)
		base = insn->raw.sib.base;
	return extended.third_register == R11 || (extended.base && base == low_bits) ||
	       (extended.reg && has_modrm && insn->raw.modrm.reg == low_bits) ||
	       (extended.index && has_sib && insn->raw.sib.index == low_bits);
}

static bool has_prefix(const ZydisDecodedInstruction *insn, uint8_t prefix)
{
	for (size_t i = 0; i < insn->raw.prefix_count; i++) {
		if (insn->raw.prefixes[i].value == prefix)
			return true;
	}
	return false;
}

static bool is_far(const ZydisDecodedInstruction *insn)
{
	if (insn->mnemonic == ZYDIS_MNEMONIC_RET)
		return insn->opcode != OPCODE_RET && insn->opcode != OPCODE_RET_POPPING;
	return insn->opcode == OPCODE_INDIRECT && (insn->raw.modrm.reg == OPERATION_FAR_CALL ||
						   insn->raw.modrm.reg == OPERATION_FAR_JMP);
}

static enum obstacle classify_branch(const ZydisDecodedInstruction *insn, struct guest_insn *ret)
{
	bool is_direct = insn->opcode != OPCODE_INDIRECT;

	if (is_far(insn))
		return OBSTACLE_FAR;
	if (insn->mnemonic == ZYDIS_MNEMONIC_RET) {
		ret->kind = INSN_RETURN;
		ret->popped = insn->opcode == OPCODE_RET ? 0 : insn->raw.imm[0].value.u;
	} else if (insn->mnemonic == ZYDIS_MNEMONIC_CALL) {
		ret->kind = is_direct ? INSN_CALL : INSN_CALL_INDIRECT;
	} else {
		ret->kind = is_direct ? INSN_JUMP : INSN_JUMP_INDIRECT;
	}
	return OBSTACLE_NONE;
}

static bool is_conditional(const ZydisDecodedInstruction *insn)
{
	unsigned row = insn->opcode & ~CONDITION_MASK;

	if (insn->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return false;
	if (insn->opcode_map == ZYDIS_OPCODE_MAP_0F)
		return row == OPCODE_JCC;
	return insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
	       (row == OPCODE_JCC_SHORT ||
		(insn->opcode >= OPCODE_LOOPNE && insn->opcode <= OPCODE_JRCXZ));
}

static enum obstacle classify(const ZydisDecodedInstruction *insn, struct guest_insn *ret)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
	case ZYDIS_MNEMONIC_JMP:
	case ZYDIS_MNEMONIC_RET:
		return classify_branch(insn, ret);
	case ZYDIS_MNEMONIC_SYSCALL:
		ret->kind = INSN_SYSCALL;
		return insn->length == SYSCALL_INSN_SIZE ? OBSTACLE_NONE : OBSTACLE_UNKNOWN;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_NEG:
	case ZYDIS_MNEMONIC_OR:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_TEST:
	case ZYDIS_MNEMONIC_XOR:
		ret->resets_flags = !ret->modrm_at || insn->raw.modrm.mod == MODE_REGISTER;
		return OBSTACLE_NONE;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD2:
		ret->never_returns = true;
		return OBSTACLE_NONE;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_POPF: /* It can turn on traps and alignment checks. */
	case ZYDIS_MNEMONIC_POPFQ:
		return OBSTACLE_ORDINARY;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_ENCLU:
	case ZYDIS_MNEMONIC_UIRET:
		return OBSTACLE_FAR;
	case ZYDIS_MNEMONIC_XBEGIN:
		return OBSTACLE_TRANSACTION;
	case ZYDIS_MNEMONIC_LGS:
	case ZYDIS_MNEMONIC_RDGSBASE:
	case ZYDIS_MNEMONIC_WRGSBASE:
		return OBSTACLE_GS;
	case ZYDIS_MNEMONIC_MOV:
		if (insn->opcode == OPCODE_LOAD_SEGMENT && insn->raw.modrm.reg == SEGMENT_GS)
			return OBSTACLE_GS;
		return OBSTACLE_NONE;
	case ZYDIS_MNEMONIC_POP:
		return insn->opcode == OPCODE_POP_GS ? OBSTACLE_GS : OBSTACLE_NONE;
	default:
		ret->kind = is_conditional(insn) ? INSN_CONDITIONAL : INSN_PLAIN;
		return OBSTACLE_NONE;
	}
}

static enum obstacle read_prefixes(const ZydisDecodedInstruction *insn, struct guest_insn *ret)
{
	if (!insn->raw.prefix_count)
		return OBSTACLE_NONE;
	if (has_prefix(insn, PREFIX_GS))
		return OBSTACLE_GS;

	ret->has_fs = has_prefix(insn, PREFIX_FS);
	ret->has_short_address = has_prefix(insn, PREFIX_ADDRESS_SIZE);
	/* Processors disagree on 16-bit branches. With REX.W, as in TLS calls, it is padding. */
	bool is_narrow_branch = ret->kind != INSN_PLAIN && !insn->raw.rex.W &&
				has_prefix(insn, PREFIX_OPERAND_SIZE);
	if (is_narrow_branch || (ret->is_pc_relative && ret->has_short_address))
		return OBSTACLE_UNKNOWN;
	return OBSTACLE_NONE;
}

enum obstacle guest_decode(uint64_t address, const uint8_t *code, size_t size,
			   struct guest_insn *ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	ZydisDecodedInstruction insn;

	pthread_once(&once, init_decoders);
	ZyanStatus status = ZydisDecoderDecodeInstruction(&quick_decoder, NULL, code, size, &insn);
	if (ZYAN_FAILED(status))
		return status == ZYDIS_STATUS_NO_MORE_DATA ? OBSTACLE_ORDINARY : OBSTACLE_UNKNOWN;

	struct extensions extended = extensions_of(&insn);
	*ret = (struct guest_insn){
		.address = address,
		.size = insn.length,
		.opcode = insn.opcode,
		.extends_base = extended.base,
		.extends_index = extended.index,
	};
	memcpy(ret->code, code, insn.length);
	if (insn.attributes & ZYDIS_ATTRIB_HAS_MODRM) {
		ret->modrm_at = insn.raw.modrm.offset;
		ret->is_pc_relative =
			insn.raw.modrm.mod == MODE_MEMORY && insn.raw.modrm.rm == RM_RIP;
	}

	enum obstacle obstacle = classify(&insn, ret);
	if (ret->is_pc_relative)
		ret->target = address + insn.length + insn.raw.disp.value;
	else if (insn_is_direct(ret->kind))
		ret->target = address + insn.length + insn.raw.imm[0].value.s;
	ret->uses_r11 = may_use_r11(&insn, extended) && (guest_registers_used(ret) >> R11 & 1);
	return obstacle ?: read_prefixes(&insn, ret);
}

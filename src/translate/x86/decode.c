#include "src/translate/x86/decode.h"

#include <Zydis/Zydis.h>

#include "src/translate/x86/runtime.h"
#include "src/translate/x86/x86.h"

enum {
	SEGMENT_GS = 5, /* In the register field of a move to a segment register. */
	OPCODE_LOAD_SEGMENT = 0x8e,
	OPCODE_POP_GS = 0xa9,
	OPCODE_RET_POPPING = 0xc2,
	OPERATION_FAR_CALL = 3,
	OPERATION_FAR_JMP = 5,
};

/* The bits that widen register fields, whichever prefix holds them. */
struct extensions {
	bool index;
	bool base;
};

static unsigned register_bit(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return 0;
	return 1U << (whole - ZYDIS_REGISTER_RAX);
}

static void read_operand(const ZydisDecodedOperand *operand, struct guest_insn *ret)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		ret->registers |= register_bit(operand->reg.value);
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return;
	ret->registers |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
	ret->stores_outside_stack |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
				     operand->mem.base != ZYDIS_REGISTER_RSP;
}

static bool has_legacy_prefix(const ZydisDecodedInstruction *insn)
{
	return insn->raw.prefix_count > (insn->attributes & ZYDIS_ATTRIB_HAS_REX ? 1 : 0);
}

static void classify_for_values(const ZydisDecodedInstruction *insn,
				const ZydisDecodedOperand *operands, struct guest_insn *ret)
{
	bool loads = false;
	bool writes_other = false;

	for (const ZydisDecodedOperand *each = operands; each < operands + insn->operand_count;
	     each++) {
		bool is_written = each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

		if (each->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			loads |= each->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
				 each->mem.base != ZYDIS_REGISTER_RSP &&
				 each->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
			writes_other |= is_written;
		} else if (each->type == ZYDIS_OPERAND_TYPE_REGISTER && is_written) {
			bool is_flags =
				ZydisRegisterGetClass(each->reg.value) == ZYDIS_REGCLASS_FLAGS;

			ret->written_registers |= register_bit(each->reg.value);
			ret->writes_flags |= is_flags;
			writes_other |= !is_flags && !register_bit(each->reg.value);
		}
	}
	ret->loads_off_stack =
		loads && !writes_other && (ret->written_registers || ret->writes_flags);
	ret->reads_features =
		insn->mnemonic == ZYDIS_MNEMONIC_CPUID || insn->mnemonic == ZYDIS_MNEMONIC_XGETBV;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_CPUID:
	case ZYDIS_MNEMONIC_LAR:
	case ZYDIS_MNEMONIC_LSL:
	case ZYDIS_MNEMONIC_RDPID:
	case ZYDIS_MNEMONIC_RDPKRU:
	case ZYDIS_MNEMONIC_RDPMC:
	case ZYDIS_MNEMONIC_RDPRU:
	case ZYDIS_MNEMONIC_RDRAND:
	case ZYDIS_MNEMONIC_RDSEED:
	case ZYDIS_MNEMONIC_RDTSC:
	case ZYDIS_MNEMONIC_RDTSCP:
	case ZYDIS_MNEMONIC_SLDT:
	case ZYDIS_MNEMONIC_SMSW:
	case ZYDIS_MNEMONIC_STR:
	case ZYDIS_MNEMONIC_TPAUSE:
	case ZYDIS_MNEMONIC_UMWAIT:
	case ZYDIS_MNEMONIC_VERR:
	case ZYDIS_MNEMONIC_VERW:
	case ZYDIS_MNEMONIC_XGETBV:
	case ZYDIS_MNEMONIC_XTEST:
		ret->reads_machine = !writes_other;
		ret->is_unrepeatable = writes_other;
		break;
	case ZYDIS_MNEMONIC_FNSTENV:
		ret->is_unrepeatable = true;
		ret->clears_x87_pointers = !has_legacy_prefix(insn) && !ret->is_pc_relative;
		break;
	case ZYDIS_MNEMONIC_FNSAVE:
	case ZYDIS_MNEMONIC_FXSAVE:
	case ZYDIS_MNEMONIC_FXSAVE64:
	case ZYDIS_MNEMONIC_SGDT:
	case ZYDIS_MNEMONIC_SIDT:
	case ZYDIS_MNEMONIC_WRFSBASE:
	case ZYDIS_MNEMONIC_WRPKRU:
		ret->is_unrepeatable = true;
		break;
	case ZYDIS_MNEMONIC_XSAVE:
	case ZYDIS_MNEMONIC_XSAVE64:
	case ZYDIS_MNEMONIC_XSAVEC:
	case ZYDIS_MNEMONIC_XSAVEC64:
	case ZYDIS_MNEMONIC_XSAVEOPT:
	case ZYDIS_MNEMONIC_XSAVEOPT64:
		ret->is_unrepeatable = true;
		ret->saves_components = true;
		break;
	default:
		break;
	}
}

static struct extensions extensions_of(const ZydisDecodedInstruction *insn)
{
	switch (insn->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		return (struct extensions){ !insn->raw.vex.X, !insn->raw.vex.B };
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		return (struct extensions){ !insn->raw.evex.X, !insn->raw.evex.B };
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		return (struct extensions){ !insn->raw.xop.X, !insn->raw.xop.B };
	default:
		if (!(insn->attributes & ZYDIS_ATTRIB_HAS_REX))
			return (struct extensions){ 0 };
		return (struct extensions){ insn->raw.rex.X, insn->raw.rex.B };
	}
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

static enum step_reason classify_branch(const ZydisDecodedInstruction *insn, struct guest_insn *ret)
{
	bool is_direct = insn->opcode != OPCODE_INDIRECT;

	if (is_far(insn))
		return STEP_FAR;
	if (insn->mnemonic == ZYDIS_MNEMONIC_RET)
		ret->kind = INSN_RETURN;
	else if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
		ret->kind = is_direct ? INSN_CALL : INSN_CALL_INDIRECT;
	else
		ret->kind = is_direct ? INSN_JUMP : INSN_JUMP_INDIRECT;
	return STEP_NONE;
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

static enum step_reason classify(const ZydisDecodedInstruction *insn, struct guest_insn *ret)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
	case ZYDIS_MNEMONIC_JMP:
	case ZYDIS_MNEMONIC_RET:
		return classify_branch(insn, ret);
	case ZYDIS_MNEMONIC_SYSCALL:
		ret->kind = INSN_SYSCALL;
		return insn->length == SYSCALL_INSN_SIZE ? STEP_NONE : STEP_UNKNOWN;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_NEG:
	case ZYDIS_MNEMONIC_OR:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_TEST:
	case ZYDIS_MNEMONIC_XOR:
		ret->resets_flags = !ret->modrm_at || insn->raw.modrm.mod == MODE_REGISTER;
		return STEP_NONE;
	case ZYDIS_MNEMONIC_CPUID:
	case ZYDIS_MNEMONIC_SERIALIZE:
		ret->serializes = true;
		return STEP_NONE;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD2:
		ret->never_returns = true;
		return STEP_NONE;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_POPF: /* It can turn on traps and alignment checks. */
	case ZYDIS_MNEMONIC_POPFQ:
		return STEP_ORDINARY;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_ENCLU:
	case ZYDIS_MNEMONIC_UIRET:
		return STEP_FAR;
	case ZYDIS_MNEMONIC_XBEGIN:
		return STEP_TRANSACTION;
	case ZYDIS_MNEMONIC_LGS:
	case ZYDIS_MNEMONIC_RDGSBASE:
	case ZYDIS_MNEMONIC_WRGSBASE:
		return STEP_GS;
	case ZYDIS_MNEMONIC_MOV:
		if (insn->opcode == OPCODE_LOAD_SEGMENT && insn->raw.modrm.reg == SEGMENT_GS)
			return STEP_GS;
		return STEP_NONE;
	case ZYDIS_MNEMONIC_POP:
		return insn->opcode == OPCODE_POP_GS ? STEP_GS : STEP_NONE;
	default:
		ret->kind = is_conditional(insn) ? INSN_CONDITIONAL : INSN_PLAIN;
		return STEP_NONE;
	}
}

static enum step_reason read_prefixes(const ZydisDecodedInstruction *insn, struct guest_insn *ret)
{
	if (!insn->raw.prefix_count)
		return STEP_NONE;
	if (has_prefix(insn, PREFIX_GS))
		return STEP_GS;

	ret->has_fs = has_prefix(insn, PREFIX_FS);
	ret->has_short_address = has_prefix(insn, PREFIX_ADDRESS_SIZE);
	/* Processors disagree on 16-bit branches. With REX.W, as in TLS calls, it is padding. */
	bool is_narrow_branch = ret->kind != INSN_PLAIN && !insn->raw.rex.W &&
				has_prefix(insn, PREFIX_OPERAND_SIZE);
	if (is_narrow_branch || (ret->is_pc_relative && ret->has_short_address))
		return STEP_UNKNOWN;
	return STEP_NONE;
}

static uint8_t shape_length(const ZydisDecodedInstruction *insn)
{
	if (insn->raw.disp.size)
		return insn->raw.disp.offset;
	return insn->raw.imm[0].size ? insn->raw.imm[0].offset : insn->length;
}

enum step_reason guest_decode(const uint8_t *code, size_t size, struct insn_shape *shape)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	struct guest_insn *ret = &shape->insn;
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZyanStatus status = ZydisDecoderDecodeFull(&decoder, code, size, &insn, operands);
	if (ZYAN_FAILED(status))
		return status == ZYDIS_STATUS_NO_MORE_DATA ? STEP_ORDINARY : STEP_UNKNOWN;
	/* Its opcode comes last, so it has no shape. No processor still made has these. */
	if (insn.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW)
		return STEP_UNKNOWN;

	struct extensions extended = extensions_of(&insn);
	shape->length = shape_length(&insn);
	*ret = (struct guest_insn){
		.size = insn.length,
		.opcode = insn.opcode,
		.extends_base = extended.base,
		.extends_index = extended.index,
	};
	if (insn.attributes & ZYDIS_ATTRIB_HAS_MODRM) {
		ret->modrm_at = insn.raw.modrm.offset;
		ret->is_pc_relative =
			insn.raw.modrm.mod == MODE_MEMORY && insn.raw.modrm.rm == RM_RIP;
	}
	for (size_t i = 0; i < insn.operand_count; i++)
		read_operand(&operands[i], ret);
	classify_for_values(&insn, operands, ret);
	ret->access = classify_access(code, &insn, operands);
	ret->uses_r11 = ret->registers >> R11 & 1;
	return classify(&insn, ret) ?: read_prefixes(&insn, ret);
}

#include "src/target/dataflow/x86/transfer.h"

#include <limits.h>

enum {
	FLAG_CARRY = 1 << 0,
	FLAG_PARITY = 1 << 2,
	FLAG_ZERO = 1 << 6,
	FLAG_SIGN = 1 << 7,
	FLAG_OVERFLOW = 1 << 11,
	CONDITION_PAIRS = 8,
	MASK_BITS = 64,
};

/* Byte OFFSET of the operand TO is being written. */
struct writing {
	const struct execution *execution;
	const struct decoded_insn *insn;
	const ZydisDecodedOperand *to;
	uint64_t offset;
};

static struct byte_source just(enum byte_fate fate)
{
	return (struct byte_source){ fate };
}

static struct place place_of(const struct writing *writing, const ZydisDecodedOperand *operand)
{
	return operand_place(writing->insn, operand, &writing->execution->values.general);
}

static struct byte_source copy_of(struct place place, uint64_t offset)
{
	if (!place.kind)
		return just(BYTE_COMPUTED);
	return (struct byte_source){ BYTE_COPIED,
				     place_part(place, place_start(place) + offset, 1) };
}

/* With EXTENSION beyond the end of FROM. */
static struct byte_source move(const struct writing *writing, const ZydisDecodedOperand *from,
			       enum byte_fate extension)
{
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return just(BYTE_CONSTANT);
	if (writing->offset >= from->size / CHAR_BIT)
		return (struct byte_source){ extension, place_of(writing, from) };
	return copy_of(place_of(writing, from), writing->offset);
}

/* CODE is the low four bits of the opcode. */
static bool condition_holds(unsigned code, uint64_t flags)
{
	bool is_less = !(flags & FLAG_SIGN) != !(flags & FLAG_OVERFLOW);
	bool conditions[CONDITION_PAIRS] = {
		flags & FLAG_OVERFLOW,
		flags & FLAG_CARRY,
		flags & FLAG_ZERO,
		flags & (FLAG_CARRY | FLAG_ZERO),
		flags & FLAG_SIGN,
		flags & FLAG_PARITY,
		is_less,
		is_less || (flags & FLAG_ZERO),
	};

	return conditions[code / 2 % CONDITION_PAIRS] != code % 2;
}

static struct byte_source string_operation(const struct writing *writing)
{
	const ZydisDecodedOperand *to = &writing->insn->operands[0];
	const ZydisDecodedOperand *from = &writing->insn->operands[1];

	if (writing->to != to || (!operand_is_memory(to) && insn_has_rep(writing->insn)))
		return just(BYTE_COMPUTED);
	if (!operand_is_memory(from))
		return copy_of(place_of(writing, from), writing->offset % (to->size / CHAR_BIT));

	struct extent_mask source =
		operand_extent(writing->insn, from, &writing->execution->values.general);
	return copy_of(place_in_memory(source.start, 1), writing->offset);
}

static struct byte_source compare_and_exchange(const struct writing *writing)
{
	const ZydisDecodedOperand *operands = writing->insn->operands;
	struct place expected =
		place_part(place_in_register(INDEX_RAX), 0, operands->size / CHAR_BIT);
	bool is_equal = register_value(&writing->execution->values, expected) ==
			writing->execution->first_operand;

	if (is_equal != (writing->to == operands))
		return just(BYTE_KEPT);
	return move(writing, &operands[is_equal], BYTE_ZERO_EXTENDED);
}

/* That is how a field is taken out of a small structure in a register. */
static struct byte_source shift_right(const struct writing *writing)
{
	const ZydisDecodedOperand *count = &writing->insn->operands[1];
	struct place whole = place_of(writing, writing->to);
	uint64_t bytes = count->imm.value.u / CHAR_BIT;

	if (count->type != ZYDIS_OPERAND_TYPE_IMMEDIATE || count->imm.value.u % CHAR_BIT ||
	    bytes >= whole.size)
		return just(BYTE_COMPUTED);
	if (writing->offset + bytes < whole.size)
		return copy_of(whole, writing->offset + bytes);
	if (writing->insn->info.mnemonic == ZYDIS_MNEMONIC_SHR)
		return just(BYTE_ZERO_EXTENDED);
	return (struct byte_source){ BYTE_SIGN_EXTENDED, whole };
}

static bool are_same_register(const ZydisDecodedOperand *left, const ZydisDecodedOperand *right)
{
	return left->type == ZYDIS_OPERAND_TYPE_REGISTER && right->type == left->type &&
	       left->reg.value == right->reg.value;
}

static bool is_constant_idiom(const struct decoded_insn *insn)
{
	const ZydisDecodedOperand *last =
		&insn->operands[MAX(insn->info.operand_count_visible, 1) - 1];
	bool is_immediate = last->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	switch (insn->info.mnemonic) {
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_PXOR:
	case ZYDIS_MNEMONIC_VPXOR:
	case ZYDIS_MNEMONIC_VPXORD:
	case ZYDIS_MNEMONIC_VPXORQ:
	case ZYDIS_MNEMONIC_XORPS:
	case ZYDIS_MNEMONIC_VXORPS:
	case ZYDIS_MNEMONIC_XORPD:
	case ZYDIS_MNEMONIC_VXORPD:
	case ZYDIS_MNEMONIC_PCMPEQB:
	case ZYDIS_MNEMONIC_VPCMPEQB:
	case ZYDIS_MNEMONIC_PCMPEQD:
	case ZYDIS_MNEMONIC_VPCMPEQD:
		return are_same_register(last - 1, last);
	case ZYDIS_MNEMONIC_AND:
		return is_immediate && last->imm.value.s == 0;
	case ZYDIS_MNEMONIC_OR:
		return is_immediate && last->imm.value.s == -1;
	case ZYDIS_MNEMONIC_LEA:
		return !last->mem.index && !zydis_register_place(last->mem.base).kind;
	default:
		return false;
	}
}

static struct byte_source stack_operation(const struct writing *writing)
{
	const struct decoded_insn *insn = writing->insn;
	const uint64_t *registers = writing->execution->values.general.values;
	bool leaves = insn->info.mnemonic == ZYDIS_MNEMONIC_LEAVE;

	if (writing->to->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    writing->to->reg.value == ZYDIS_REGISTER_RSP)
		return just(BYTE_COMPUTED);
	if (insn->info.mnemonic == ZYDIS_MNEMONIC_PUSH)
		return move(writing, &insn->operands[0], BYTE_ZERO_EXTENDED);
	return copy_of(place_in_memory(registers[leaves ? INDEX_RBP : INDEX_RSP], 1),
		       writing->offset);
}

static struct byte_source vector_operation(const struct writing *writing)
{
	struct chosen_byte chosen =
		shuffle_byte(writing->insn, &writing->execution->values, writing->offset);

	if (chosen.fate != BYTE_COPIED)
		return just(chosen.fate);

	struct place from = place_of(writing, chosen.operand);
	struct place to = place_of(writing, writing->to);
	if (from.kind == PLACE_VECTOR && to.kind == PLACE_VECTOR && from.index == to.index &&
	    chosen.offset == writing->offset)
		return just(BYTE_KEPT);
	return copy_of(from, chosen.offset);
}

static struct byte_source find_source(const struct writing *writing)
{
	const struct decoded_insn *insn = writing->insn;
	const ZydisDecodedOperand *operands = insn->operands;
	uint64_t flags = writing->execution->values.general.values[INDEX_FLAGS];
	uint64_t mirrored = writing->to->size / CHAR_BIT - 1 - writing->offset;

	if (is_constant_idiom(insn))
		return just(BYTE_CONSTANT);
	if (insn->info.meta.category == ZYDIS_CATEGORY_STRINGOP)
		return string_operation(writing);
	if (insn->info.meta.category == ZYDIS_CATEGORY_CMOV)
		return condition_holds(insn->info.opcode, flags)
			       ? move(writing, &operands[1], BYTE_ZERO_EXTENDED)
			       : just(BYTE_KEPT);

	switch (insn->info.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVNTI:
	case ZYDIS_MNEMONIC_MOVZX:
		return move(writing, &operands[1], BYTE_ZERO_EXTENDED);
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CBW:
	case ZYDIS_MNEMONIC_CWDE:
	case ZYDIS_MNEMONIC_CDQE:
		return move(writing, &operands[1], BYTE_SIGN_EXTENDED);
	case ZYDIS_MNEMONIC_XCHG:
		return move(writing, &operands[writing->to == operands], BYTE_ZERO_EXTENDED);
	case ZYDIS_MNEMONIC_XADD:
		return writing->to == operands ? just(BYTE_COMPUTED)
					       : move(writing, operands, BYTE_ZERO_EXTENDED);
	case ZYDIS_MNEMONIC_CMPXCHG:
		return compare_and_exchange(writing);
	case ZYDIS_MNEMONIC_BSWAP:
		return copy_of(place_of(writing, operands), mirrored);
	case ZYDIS_MNEMONIC_MOVBE:
		return copy_of(place_of(writing, &operands[1]), mirrored);
	case ZYDIS_MNEMONIC_SHR:
	case ZYDIS_MNEMONIC_SAR:
		return shift_right(writing);
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_LEAVE:
		return stack_operation(writing);
	default:
		return vector_operation(writing);
	}
}

/* Whether a write to the register TO clears the bytes above it. */
static bool clears_upper_bytes(const struct decoded_insn *insn, struct place to)
{
	if (to.kind == PLACE_REGISTER)
		return to.size == sizeof(uint32_t);
	return insn->info.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
}

static struct byte_source write_operand(struct writing *writing, struct place byte)
{
	const struct thread_values *values = &writing->execution->values;
	const struct decoded_insn *insn = writing->insn;
	struct place to = place_of(writing, writing->to);
	struct extent_mask extent = { to.offset, to.size };

	if (to.kind != byte.kind || to.index != byte.index)
		return just(BYTE_KEPT);
	if (to.kind == PLACE_MEMORY)
		extent = operand_extent(insn, writing->to, &values->general);
	writing->offset = place_start(byte) - extent.start;
	if (writing->offset >= extent.size)
		return just(to.kind != PLACE_MEMORY && clears_upper_bytes(insn, to)
				    ? BYTE_ZERO_EXTENDED
				    : BYTE_KEPT);
	if (writing->offset >= MASK_BITS ||
	    insn_selected_bytes(insn, values) >> writing->offset & 1)
		return find_source(writing);

	bool merges =
		to.kind == PLACE_MEMORY || insn->info.avx.mask.mode == ZYDIS_MASK_MODE_MERGING;
	return just(merges ? BYTE_KEPT : BYTE_CONSTANT);
}

struct byte_source transfer_byte(const struct execution *execution, struct place byte)
{
	const struct decoded_insn *insn = &execution->insn;

	if (byte.kind == PLACE_VECTOR && insn->info.mnemonic == ZYDIS_MNEMONIC_VZEROALL)
		return just(BYTE_CONSTANT);
	if (byte.kind == PLACE_VECTOR && insn->info.mnemonic == ZYDIS_MNEMONIC_VZEROUPPER)
		return just(byte.offset < LANE_SIZE ? BYTE_KEPT : BYTE_CONSTANT);
	for (size_t i = 0; i < insn->info.operand_count; i++) {
		struct writing writing = { execution, insn, &insn->operands[i] };

		if (!operand_is_written(writing.to))
			continue;

		struct byte_source source = write_operand(&writing, byte);
		if (source.fate != BYTE_KEPT)
			return source;
	}
	return just(BYTE_KEPT);
}

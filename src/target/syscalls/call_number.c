#include "src/target/syscalls/call_number.h"

#include <Zydis/Zydis.h>
#include <limits.h>

#include "src/target/syscalls/row.h"

enum {
	MAX_DISTANCE = 64,

	/* mov x8, #N and mov w8, #N */
	A64_MOVZ_MASK = 0x7fe0001f,
	A64_MOVZ_R8 = 0x52800008,
	A64_IMMEDIATE_SHIFT = 5,
};

/* Follows a register's value backwards, until WANTED is ZYDIS_REGISTER_NONE. */
struct tracker {
	ZydisRegister wanted;
	long number;
};

static ZydisRegister whole_register(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return ZYDIS_REGISTER_NONE;
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
}

static bool writes_register(const ZydisDecodedInstruction *insn,
			    const ZydisDecodedOperand *operands, ZydisRegister wanted)
{
	for (size_t i = 0; i < insn->operand_count; i++) {
		if ((operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    whole_register(&operands[i]) == wanted)
			return true;
	}
	return insn->mnemonic == ZYDIS_MNEMONIC_SYSCALL && wanted == ZYDIS_REGISTER_RAX;
}

static void track_x86(struct tracker *tracker, const struct entry *entry)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;
	ZydisRegister wanted = tracker->wanted;
	ZydisDecoder decoder;

	tracker->wanted = ZYDIS_REGISTER_NONE;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(
		    ZydisDecoderDecodeFull(&decoder, entry->code, entry->size, &insn, operands)))
		return;

	bool is_move = insn.mnemonic == ZYDIS_MNEMONIC_MOV;
	if (!writes_register(&insn, operands, wanted))
		tracker->wanted = wanted;
	else if (operands[0].size < sizeof(uint32_t) * CHAR_BIT)
		return;
	else if (is_move && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		tracker->number = (uint32_t)operands[1].imm.value.u;
	else if (is_move)
		tracker->wanted = whole_register(&operands[1]);
	else if (insn.mnemonic == ZYDIS_MNEMONIC_XOR && whole_register(&operands[1]) == wanted)
		tracker->number = 0;
}

/* Without a decoder of operands, only the instruction just before the call can be trusted. */
static void track_a64(struct tracker *tracker, const struct entry *entry)
{
	uint32_t word;

	memcpy(&word, entry->code, sizeof(word));
	if ((word & A64_MOVZ_MASK) == A64_MOVZ_R8)
		tracker->number = (uint16_t)(word >> A64_IMMEDIATE_SHIFT);
	tracker->wanted = ZYDIS_REGISTER_NONE;
}

struct bkt_error *infer_call_number(struct cursor cursor, long *ret)
{
	struct tracker tracker = { ZYDIS_REGISTER_RAX, UNKNOWN_SYSCALL };
	uint64_t first = history_stats(cursor.history).first;
	struct entry entry;

	TRY(cursor_read(cursor, &entry));
	/* An event, such as a return from a signal handler, may have set any register. */
	for (size_t i = 0;
	     i < MAX_DISTANCE && tracker.wanted && !entry.event_count && cursor.number > first;
	     i++) {
		cursor.number--;
		TRY(cursor_read(cursor, &entry));
		if (entry.kind == ENTRY_INSN && entry.isa == ISA_X86_64)
			track_x86(&tracker, &entry);
		else if (entry.kind == ENTRY_INSN && entry.isa == ISA_A64)
			track_a64(&tracker, &entry);
		else
			break;
	}
	*ret = tracker.number;
	return NULL;
}

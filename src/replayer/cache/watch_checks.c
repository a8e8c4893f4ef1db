/* The code that checks addresses, for watchpoints that the debug registers cannot take. */
#include "src/replayer/cache/generator.h"

static bool is_watched(const struct generator *work, const struct memory_operand *operand)
{
	return (operand->reads && (work->plan->variant & VARIANT_WATCH_READS)) ||
	       (operand->writes && (work->plan->variant & VARIANT_WATCH_WRITES));
}

/* With rcx spilled, has ROUTINE look at the access in the slots. */
static void call_check(struct generator *work, uint32_t routine, enum point_kind kind)
{
	struct code_buffer *out = work->out;

	put_call(out, routine);

	uint32_t is_elsewhere = put_short_jump(out, OPCODE_JRCXZ);
	trap(work, kind);
	put_label(out, is_elsewhere);
	unspill(work);
}

void check_watched_before(struct generator *work, const struct memory_operand *operand)
{
	struct code_buffer *out = work->out;

	if (operand->repeats) {
		put_slot(out, OPCODE_STORE, RSI, SLOT_OLD_RSI);
		put_slot(out, OPCODE_STORE, RDI, SLOT_OLD_RDI);
		return;
	}
	if (operand->index_vector != NO_VECTOR || operand->bit_offset != NO_REGISTER ||
	    operand->adds_al) {
		trap(work, POINT_BEFORE_ACCESS);
		return;
	}
	spill(work, RCX);
	put_address(out, operand);
	put_slot(out, OPCODE_STORE, RCX, SLOT_ACCESS);
	put_constant_in_slot(out, SLOT_ACCESS_SIZE, operand->size);
	call_check(work,
		   operand->has_fs ? replay_runtime_layout.check_fs_access
				   : replay_runtime_layout.check_access,
		   POINT_BEFORE_ACCESS);
}

/* How far a rep instruction reaches is known only afterwards. */
void check_watched_after(struct generator *work, const struct memory_operand *operand)
{
	struct code_buffer *out = work->out;

	if (!operand->repeats)
		return;
	if (operand->has_fs || operand->is_short) {
		trap(work, POINT_AFTER_REPEAT);
		return;
	}
	spill(work, RCX);
	put_slot(out, OPCODE_LOAD, RCX, operand->base == RSI ? SLOT_OLD_RSI : SLOT_OLD_RDI);
	put_slot(out, OPCODE_STORE, RCX, SLOT_ACCESS);
	put_slot(out, OPCODE_STORE, operand->base, SLOT_ACCESS_SIZE);
	call_check(work, replay_runtime_layout.check_repeat, POINT_AFTER_REPEAT);
}

size_t find_watched_operands(const struct generator *work, const struct guest_insn *insn,
			     struct memory_operand ret[MAX_MEMORY_OPERANDS])
{
	bool is_watching = work->plan->variant & (VARIANT_WATCH_READS | VARIANT_WATCH_WRITES);
	size_t count = is_watching ? find_memory_operands(insn, ret) : 0;
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (is_watched(work, &ret[i]))
			ret[kept++] = ret[i];
	}
	return kept;
}

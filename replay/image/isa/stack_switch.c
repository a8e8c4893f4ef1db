#include "replay/image/isa/stack_switch.h"

#include <string.h>

enum {
	REX_W = 0x48,
	REX_R = 0x04,
	REX_B = 0x01,
	REX_MASK = 0xf8,
	OPCODE_POP_RBP = 0x5d,
	OPCODE_EXCHANGE = 0x87,
	OPCODE_STORE = 0x89,
	OPCODE_LOAD = 0x8b,
	OPCODE_LEA = 0x8d,
	OPCODE_LEAVE = 0xc9,
	MODE_SHIFT = 6,
	MODE_REGISTER = 3,
	FIELD_SHIFT = 3,
	FIELD_MASK = 7,
	EXTENDED = 8,
	SHORTEST_MOVE = 3,
	RSP = 4,
	RBP = 5,

	/* A64 moves to and from the stack pointer by adding or subtracting a constant. */
	A64_SIZE = 4,
	A64_ADD_SHIFT = 22,
	A64_ADD_CONSTANT = 0x244,
	A64_SUBTRACT_CONSTANT = 0x344,
	A64_SOURCE_SHIFT = 5,
	A64_REGISTER_MASK = 31,
	A64_FRAME_POINTER = 29,
	A64_SP = 31,
};

/* What one instruction does with the stack pointer. */
struct sp_move {
	bool saves; /* For both of these, the frame pointer does not count. */
	bool loads;
	uint32_t other; /* A bit for the register that it goes to or comes from, or 0 for memory. */
	bool ends_frame; /* It is loaded from the frame pointer. */
	bool loads_frame_pointer;
};

static struct sp_move with_register(bool saves, bool loads, unsigned other, unsigned frame_pointer)
{
	if (other == frame_pointer)
		return (struct sp_move){ .ends_frame = loads };
	return (struct sp_move){ saves, loads, 1U << other };
}

static struct sp_move x86_move(const uint8_t *code, size_t size)
{
	if (size < SHORTEST_MOVE || (code[0] & REX_MASK) != REX_W)
		return (struct sp_move){ .ends_frame = code[0] == OPCODE_LEAVE,
					 .loads_frame_pointer = code[0] == OPCODE_POP_RBP };

	unsigned opcode = code[1];
	unsigned mode = code[2] >> MODE_SHIFT;
	unsigned reg = (code[2] >> FIELD_SHIFT & FIELD_MASK) + (code[0] & REX_R ? EXTENDED : 0);
	unsigned field = code[2] & FIELD_MASK;
	bool has_sib = mode != MODE_REGISTER && field == RSP && size > SHORTEST_MOVE;
	unsigned rm = (has_sib ? code[3] & FIELD_MASK : field) + (code[0] & REX_B ? EXTENDED : 0);
	bool stores = opcode == OPCODE_STORE || opcode == OPCODE_EXCHANGE;
	bool loads = opcode == OPCODE_LOAD || opcode == OPCODE_EXCHANGE;

	if (opcode == OPCODE_LEA && reg == RSP)
		return (struct sp_move){ .ends_frame = rm == RBP && mode };
	if (opcode == OPCODE_LEA)
		return with_register(rm == RSP, false, reg, RBP);
	if (mode == MODE_REGISTER && rm == RSP)
		return with_register(loads, stores, reg, RBP);
	if (reg != RSP)
		return (struct sp_move){
			.loads_frame_pointer = (loads && reg == RBP) ||
					       (stores && mode == MODE_REGISTER && rm == RBP),
		};
	if (mode == MODE_REGISTER)
		return with_register(stores, loads, rm, RBP);

	bool is_in_frame = rm == RSP || (rm == RBP && mode);
	return (struct sp_move){ .saves = stores, .loads = loads && !is_in_frame };
}

static struct sp_move a64_move(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));

	unsigned operation = word >> A64_ADD_SHIFT;
	unsigned to = word & A64_REGISTER_MASK;
	unsigned from = word >> A64_SOURCE_SHIFT & A64_REGISTER_MASK;
	if (operation == A64_SUBTRACT_CONSTANT)
		return (struct sp_move){ .ends_frame = to == A64_SP && from == A64_FRAME_POINTER };
	if (operation != A64_ADD_CONSTANT || (to == A64_SP) == (from == A64_SP))
		return (struct sp_move){ 0 };
	/* The same register often carries both, by way of memory. */
	struct sp_move move = with_register(from == A64_SP, to == A64_SP, to == A64_SP ? from : to,
					    A64_FRAME_POINTER);
	move.other = 0;
	return move;
}

static struct sp_move move_at(enum isa isa, const uint8_t *code, size_t size)
{
	if (isa == ISA_X86_64)
		return x86_move(code, size);
	return isa == ISA_A64 && size >= A64_SIZE ? a64_move(code) : (struct sp_move){ 0 };
}

/* Almost no code passes this test, which needs no decoder. */
static bool may_load_sp(enum isa isa, const uint8_t *code, size_t size)
{
	for (size_t at = 0; at < size; at += isa == ISA_X86_64 ? 1 : A64_SIZE) {
		if (move_at(isa, code + at, size - at).loads)
			return true;
	}
	return false;
}

bool code_switches_stack(enum isa isa, const uint8_t *code, size_t size)
{
	bool has_saved = false;
	bool has_switched = false;
	bool has_new_frame = false;
	uint32_t copies = 0;
	struct insn insn;

	if (!may_load_sp(isa, code, size))
		return false;
	for (size_t at = 0; at < size; at += insn.size) {
		if (!insn_decode(isa, at, code + at, size - at, &insn))
			return false;

		struct sp_move move = move_at(isa, code + at, insn.size);
		bool is_call = insn.kind == INSN_CALL || insn.kind == INSN_CALL_INDIRECT;

		has_saved |= move.saves;
		has_switched |= has_saved && move.loads && !(move.other & copies);
		copies |= move.saves ? move.other : 0;
		has_new_frame |= has_saved && move.loads_frame_pointer;
		/* A function with a variable-length array moves it too, and then comes back. */
		has_switched &= has_new_frame || !move.ends_frame;
		if ((is_call || insn.kind == INSN_RETURN) && at + insn.size < size)
			has_saved = has_switched = has_new_frame = false;
	}
	return has_switched;
}

/* What the translator needs to know about one instruction of the program. */
#ifndef BACKTRAIL_TRANSLATE_X86_DECODE_H
#define BACKTRAIL_TRANSLATE_X86_DECODE_H

#include "replay/image/isa/insn.h"
#include "src/translate/x86/access.h"

/* Why an instruction is single-stepped where it stands. */
enum step_reason {
	STEP_NONE,
	STEP_ORDINARY, /* A breakpoint, a trap or a fault to come: not worth a word. */
	STEP_GS,
	STEP_FAR,
	STEP_32_BIT,
	STEP_TRANSACTION,
	STEP_RSEQ,
	STEP_UNKNOWN,
	STEP_UNREPEATABLE, /* Only where values are recorded: see is_unrepeatable. */
};

/* The bytes of fnstenv's operand that tell of the last x87 instruction and its operand. */
enum {
	X87_POINTERS_START = 12,
	X87_ENVIRONMENT_SIZE = 28,
};

struct guest_insn {
	uint64_t address;
	uint64_t target; /* Of a direct branch, or of an operand relative to the PC. */
	uint8_t code[MAX_INSN_SIZE];
	uint8_t size;
	enum insn_kind kind;
	uint8_t opcode;
	uint8_t modrm_at;
	uint16_t popped; /* By a return, beyond the address. */

	bool is_pc_relative;
	bool extends_base; /* By REX.B or its like. */
	bool extends_index;
	bool has_fs;
	bool has_short_address;
	bool uses_r11;
	bool resets_flags; /* Writes all status flags, reads none, and cannot fault. */
	bool never_returns;
	bool serializes;    /* After it, code is as other threads have left it. */
	bool is_followed;   /* Its block goes on where it is expected to branch to. */
	bool seldom_leaves; /* It is a branch that nearly always stays on its block's path. */
	bool stores_outside_stack;
	uint16_t registers; /* A bit for each general register that it uses. */

	/* For recording values. */
	uint16_t written_registers;
	bool writes_flags;
	bool reads_machine;   /* Its results come from the processor, as with rdtsc. */
	bool reads_features;  /* It is cpuid or xgetbv. */
	bool loads_off_stack; /* It only reads memory, not through rsp, into registers and flags. */
	bool is_unrepeatable; /* A replay would store other bytes, as with xsave. */
	bool clears_x87_pointers; /* It is fnstenv, which is repeatable once they are zeroed. */
	bool saves_components;    /* It is xsave or one of its kin, and edx:eax chooses them. */
	struct operand_access access;
};

/*
 * Whether a replay takes INSN's outputs from the logged results, without executing it. They are its
 * written registers from rax up, and then any flags: ax as after lahf and `seto al`.
 */
static inline bool insn_is_logged(const struct guest_insn *insn, bool is_in_vdso)
{
	return insn->reads_machine || (is_in_vdso && insn->loads_off_stack);
}

/* Whether INSN is single-stepped where values are recorded, and skipped by a replay. */
static inline bool insn_is_skipped(const struct guest_insn *insn)
{
	return insn->is_unrepeatable && !insn->clears_x87_pointers;
}

/* What holds for every instruction that begins with the same LENGTH bytes. */
struct insn_shape {
	struct guest_insn insn; /* Without its address, target, code and popped bytes. */
	uint8_t length;
};

/* CODE holds SIZE bytes, as many as could be read. */
enum step_reason guest_decode(const uint8_t *code, size_t size, struct insn_shape *shape);

#endif

/* Lengths and kinds of instructions. */
#ifndef BACKTRAIL_IMAGE_ISA_INSN_H
#define BACKTRAIL_IMAGE_ISA_INSN_H

#include "replay/image/isa/arch.h"

/* These values are saved in .trail files. */
enum insn_kind {
	INSN_PLAIN,
	INSN_CONDITIONAL, /* A conditional jump. */
	INSN_JUMP,
	INSN_JUMP_INDIRECT,
	INSN_CALL,
	INSN_CALL_INDIRECT,
	INSN_RETURN,
	INSN_SYSCALL,
	INSN_FAR, /* Other ways out: far branches, software interrupts, exception returns. */
};

/* On 32-bit Arm any kind can be conditional, and then may go on to the next instruction. */
struct insn {
	uint8_t size;
	enum insn_kind kind;
	bool repeats;    /* A string instruction with a rep prefix. */
	uint64_t target; /* Of a direct branch. */
};

static inline bool insn_is_direct(enum insn_kind kind)
{
	return kind == INSN_CONDITIONAL || kind == INSN_JUMP || kind == INSN_CALL;
}

/* False if the SIZE bytes at CODE do not begin with a whole instruction. Any thread may call it. */
bool insn_decode(enum isa isa, uint64_t address, const uint8_t *code, size_t size,
		 struct insn *ret);

#endif

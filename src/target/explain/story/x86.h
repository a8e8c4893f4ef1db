/* What explanations must know of x86-64, on whichever host they are made. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_X86_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_X86_H

#include "src/target/dataflow/x86/access.h"

enum {
	X86_R10 = INDEX_R8 + 2,
	X86_SYS_WRITE = 1,
	X86_SYS_WRITEV = 20,
	X86_WORD_SIZE = 8,
	X86_RED_ZONE = 128,
	MAX_INSN_INPUTS = 3,
};

/* Linux maps nothing below this, so such an address is a null pointer and an offset. */
#define NULL_PAGES_END (64 * KIB)
#define X86_USER_END ((uint64_t)1 << 47)

/* The registers and memory from which an instruction makes its result or its flags. */
struct insn_inputs {
	struct place items[MAX_INSN_INPUTS];
	size_t count;
	bool sets_flags;
};

/* Like insn_accesses(). */
bool insn_inputs(const uint8_t *code, size_t size, const struct registers *registers,
		 struct insn_inputs *ret);

static inline bool is_register(struct place place, unsigned index)
{
	return place.kind == PLACE_REGISTER && place.index == index;
}

#endif

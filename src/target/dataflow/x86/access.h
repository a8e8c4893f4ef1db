/* The memory that one execution of an instruction reads and writes. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_X86_ACCESS_H
#define BACKTRAIL_TARGET_DATAFLOW_X86_ACCESS_H

#include "src/target/dataflow/x86/place.h"

enum {
	MAX_ACCESSES = 2
};

struct memory_access {
	uint64_t address;
	uint64_t size; /* For a rep instruction, of all the turns that it has left. */
	bool reads;
	bool writes;
	struct place base; /* Either may be PLACE_NONE. */
	struct place index;
};

struct insn_accesses {
	struct memory_access items[MAX_ACCESSES];
	size_t count;
	/* The divisor of a division, or the target of an indirect call, jump or return. */
	struct place operand;
};

/* Of the SIZE bytes of CODE, run with REGISTERS. False if they cannot be decoded. */
bool insn_accesses(const uint8_t *code, size_t size, const struct registers *registers,
		   struct insn_accesses *ret);

#endif

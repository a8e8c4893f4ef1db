/* What a decoder finds in trace: a range of instructions, known only by its addresses. */
#ifndef BACKTRAIL_DECODE_INSN_RANGE_H
#define BACKTRAIL_DECODE_INSN_RANGE_H

#include "replay/image/isa/arch.h"

/* Instructions that ran one after the other: COUNT of them, or if that is 0, those before END. */
struct insn_range {
	uint64_t address;
	uint64_t end;
	uint32_t count;
	enum isa isa;
	bool branches_at_end; /* The instruction at END ran too, and is a branch. */
	bool not_taken;       /* The last one is a branch that failed its condition. */
	bool speculative;     /* Part of a transaction that was aborted. */
};

#endif

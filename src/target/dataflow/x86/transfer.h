/* Where each byte that an x86-64 instruction writes comes from. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_X86_TRANSFER_H
#define BACKTRAIL_TARGET_DATAFLOW_X86_TRANSFER_H

#include "src/target/dataflow/x86/shuffle.h"

struct byte_source {
	enum byte_fate fate;
	struct place from; /* The byte that is copied, or all that is sign-extended. */
};

/* One execution of an instruction, with the registers before it. */
struct execution {
	struct decoded_insn insn;
	struct thread_values values;
	uint64_t first_operand; /* Its value; needed only for cmpxchg. */
};

/* BYTE is a place of size 1. */
struct byte_source transfer_byte(const struct execution *execution, struct place byte);

#endif

/* The vector instructions that only move bytes about. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_X86_SHUFFLE_H
#define BACKTRAIL_TARGET_DATAFLOW_X86_SHUFFLE_H

#include "src/target/dataflow/x86/operands.h"

enum {
	LANE_SIZE = 16
};

enum byte_fate {
	BYTE_KEPT,
	BYTE_ZERO_EXTENDED,
	BYTE_SIGN_EXTENDED,
	BYTE_COPIED,
	BYTE_CONSTANT,
	BYTE_COMPUTED,
};

struct chosen_byte {
	enum byte_fate fate;
	const ZydisDecodedOperand *operand; /* For BYTE_COPIED. */
	uint64_t offset;
};

/* For byte OFFSET of the destination, which no mask protects. Any other instruction computes it. */
struct chosen_byte shuffle_byte(const struct decoded_insn *insn, const struct thread_values *values,
				uint64_t offset);

#endif

/* Which memory an instruction reads and writes, for watchpoints. */
#ifndef BACKTRAIL_REPLAYER_CACHE_OPERANDS_H
#define BACKTRAIL_REPLAYER_CACHE_OPERANDS_H

#include "src/translate/x86/decode.h"
#include "src/translate/x86/x86.h"

enum {
	MAX_MEMORY_OPERANDS = 2,
	NO_VECTOR = UINT8_MAX,
};

struct memory_operand {
	enum x86_register base;
	enum x86_register index;
	uint8_t scale;
	int64_t displacement; /* The whole address, if it is relative to the PC. */
	uint32_t size;
	bool reads;
	bool writes;
	bool has_fs;
	bool is_short; /* Its address has 32 bits. */
	bool repeats;

	/* An operand with a mask, or with a vector of indices, is accessed by its elements. */
	uint8_t element_count;
	uint8_t element_size;
	uint8_t opmask;       /* 0 for none. */
	bool is_packed;       /* The elements that the mask selects lie side by side. */
	uint8_t mask_vector;  /* The top bits of its elements are the mask. */
	uint8_t index_vector; /* Both may be NO_VECTOR. */
	uint8_t index_size;
	/* bt and its kin reach beyond the operand, by the number of bits in this register. */
	enum x86_register bit_offset;
	bool adds_al; /* As xlat does. */
};

/* Returns how many there are. */
size_t find_memory_operands(const struct guest_insn *insn,
			    struct memory_operand ret[MAX_MEMORY_OPERANDS]);

#endif

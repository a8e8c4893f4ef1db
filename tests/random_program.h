/* Random x86 code, a random path through it, and the trace that a processor would write. */
#ifndef BACKTRAIL_TESTS_RANDOM_PROGRAM_H
#define BACKTRAIL_TESTS_RANDOM_PROGRAM_H

#include "replay/base/writer.h"
#include "replay/format/export/pt_writer.h"

enum {
	RANDOM_PROGRAM_BASE = 0x400000,
	RANDOM_GROUP_COUNT = 64,
	RANDOM_GROUP_SIZE = 8,
	RANDOM_PATH_LENGTH = 20000,
};

struct random_program {
	unsigned seed;
	uint8_t code[(RANDOM_GROUP_COUNT + 1) * RANDOM_GROUP_SIZE];
	u64_vector path; /* RANDOM_PATH_LENGTH addresses, and the one that would run next. */
};

void random_program_init(struct random_program *program, unsigned seed);
void random_program_deinit(struct random_program *program);

/* A random number. Draw one in each statement: compilers evaluate operands in different orders. */
size_t random_program_below(struct random_program *program, size_t limit);

struct insn random_program_insn(const struct random_program *program, uint64_t address);

/* The trace of instruction INDEX of the path. */
void random_program_write_pt(const struct random_program *program, size_t index,
			     struct pt_writer *writer);
void random_program_write_bts(const struct random_program *program, size_t index,
			      struct writer *records);

#endif

/* Random x86 code, a random path through it, and the trace that a processor would write. */
#ifndef BACKTRAIL_TESTS_RANDOM_PROGRAM_H
#define BACKTRAIL_TESTS_RANDOM_PROGRAM_H

#include "replay/base/writer.h"
#include "replay/format/export/pt_writer.h"

enum {
	MAZE_BASE = 0x400000,
	MAZE_SLOTS = 64,
	MAZE_SLOT_SIZE = 8,
	MAZE_PATH_LENGTH = 20000,
};

struct maze {
	unsigned seed;
	uint8_t code[(MAZE_SLOTS + 1) * MAZE_SLOT_SIZE];
	u64_vector path; /* MAZE_PATH_LENGTH addresses, and the one that would run next. */
};

void maze_init(struct maze *maze, unsigned seed);
void maze_deinit(struct maze *maze);

/* A random number. */
size_t maze_below(struct maze *maze, size_t limit);

struct insn maze_insn(const struct maze *maze, uint64_t address);

/* The trace of instruction INDEX of the path. */
void maze_write_pt(const struct maze *maze, size_t index, struct pt_writer *writer);
void maze_write_bts(const struct maze *maze, size_t index, struct writer *records);

#endif

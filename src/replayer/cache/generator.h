/* Shared by the files that write one block. */
#ifndef BACKTRAIL_REPLAYER_CACHE_GENERATOR_H
#define BACKTRAIL_REPLAYER_CACHE_GENERATOR_H

#include <assert.h>

#include "src/replayer/cache/block.h"
#include "src/replayer/sandbox/runtime.h"

enum {
	MAX_STUBS = MAX_PLAN_INSNS + 2
};

/* A trap after the block, for the jump whose displacement is at JUMP. */
struct stub {
	struct point point;
	uint32_t jump;
};

/* An exit from within a segment. It takes back what was counted for the rest of that. */
struct detour {
	struct point state;
	unsigned changed_registers;
	uint32_t addend;
	uint32_t jump;
};

struct literal {
	uint64_t value;
	uint32_t user;
};

struct generator {
	const struct replay_plan *plan;
	struct code_buffer *out;
	point_vector *points;
	struct generated_block *block;
	struct point now;
	unsigned changed_registers; /* Of the program's r10 and r11, since they were loaded. */
	struct path_step segment;   /* All of the one that has been counted, */
	struct path_step done;      /* and the part before the present instruction. */
	struct stub stubs[MAX_STUBS];
	size_t stub_count;
	struct detour detours[MAX_PLAN_INSNS];
	size_t detour_count;
	struct literal literals[MAX_PLAN_INSNS];
	size_t literal_count;
};

static inline struct point point_here(const struct generator *work, enum point_kind kind)
{
	struct point point = work->now;

	point.kind = kind;
	point.offset = work->out->used;
	point.was_multiplied = point.pending && work->segment.multiplier != work->done.multiplier;
	if (point.pending)
		point.addend =
			work->done.addend -
			work->segment.addend * (point.was_multiplied ? PATH_MULTIPLIER_INVERSE : 1);
	return point;
}

static inline void add_point(struct generator *work, struct point point)
{
	assert(work->points->count < work->points->capacity);
	work->points->items[work->points->count++] = point;
}

static inline void mark(struct generator *work, enum point_kind kind)
{
	add_point(work, point_here(work, kind));
}

static inline void trap(struct generator *work, enum point_kind kind)
{
	mark(work, kind);
	PUT(work->out, OPCODE_TRAP);
}

static inline void trap_if_rcx_is_zero(struct generator *work, enum point_kind kind)
{
	uint32_t is_zero = put_short_jump(work->out, OPCODE_JRCXZ);
	uint32_t is_not = put_short_jump(work->out, OPCODE_JMP_SHORT);

	put_label(work->out, is_zero);
	trap(work, kind);
	put_label(work->out, is_not);
}

static inline void spill(struct generator *work, enum x86_register reg)
{
	put_slot(work->out, OPCODE_STORE, reg, SLOT_SPILL);
	work->now.spilled = reg;
}

static inline void unspill(struct generator *work)
{
	if (work->now.spilled != NO_REGISTER)
		put_slot(work->out, OPCODE_LOAD, work->now.spilled, SLOT_SPILL);
	work->now.spilled = NO_REGISTER;
}

/* results.c */

/* In place of INSN, or after it: takes its registers and flags from the logged results. */
void generate_logged(struct generator *work, const struct guest_insn *insn);

/* Around an instruction that may access foreign memory. */
void check_foreign_before(struct generator *work, const struct guest_insn *insn);
void check_foreign_after(struct generator *work, const struct guest_insn *insn);

/* watch_checks.c */

size_t find_watched_operands(const struct generator *work, const struct guest_insn *insn,
			     struct memory_operand ret[MAX_MEMORY_OPERANDS]);

/* Around the instruction, for each of those. */
void check_watched_before(struct generator *work, const struct memory_operand *operand);
void check_watched_after(struct generator *work, const struct memory_operand *operand);

#endif

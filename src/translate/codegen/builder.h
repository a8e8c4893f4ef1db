/*
 * A block while it is being written. Each change to the state of the machine is noted as a point,
 * so that a thread can be made native wherever it stops.
 */
#ifndef BACKTRAIL_TRANSLATE_CODEGEN_BUILDER_H
#define BACKTRAIL_TRANSLATE_CODEGEN_BUILDER_H

#include "src/translate/codegen/emit.h"

enum {
	MAX_STATES_PER_INSN = 10,
	MAX_STATES = (MAX_BLOCK_INSNS + 2 + 3 * MAX_BLOCK_CHECKED_INSNS) * MAX_STATES_PER_INSN,
};

/* A point in the making. Whole words: a processor is slow to load a byte with its neighbours. */
struct machine_state {
	unsigned done;
	unsigned state;
	enum x86_register spilled;
};

struct builder {
	struct code_writer out;
	uint32_t start;
	struct machine_state now;
	struct state_map_entry state_map[MAX_STATES];
	size_t state_count;
	bool pointer_is_saved;   /* The local state has it, whether or not r11 does too. */
	enum x86_register saved; /* Likewise the register in its spill field, or NO_REGISTER. */
};

/* From here on the state is NOW. */
void builder_mark(struct builder *builder);
void builder_change(struct builder *builder, unsigned set, unsigned cleared);

/* The program's next instruction has taken effect. */
void builder_retire(struct builder *builder);

/* Makes r11 hold the program's value, or the ring pointer, or nothing that is needed. */
void builder_want_r11(struct builder *builder);
void builder_want_pointer(struct builder *builder);
void builder_free_r11(struct builder *builder);

void builder_spill(struct builder *builder, enum x86_register reg);
void builder_unspill(struct builder *builder);

/* INSN has been written, so the spill field may be out of date. */
void builder_note_writes(struct builder *builder, const struct guest_insn *insn);

/* Writes INSN so that it reaches the same memory from the cache. It may leave a register spilled.
 */
void builder_copy(struct builder *builder, const struct guest_insn *insn);

#endif

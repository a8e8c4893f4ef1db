/* Shared by the files that write one block. */
#ifndef BACKTRAIL_TRANSLATE_CODEGEN_TRANSLATION_H
#define BACKTRAIL_TRANSLATE_CODEGEN_TRANSLATION_H

#include "src/translate/codegen/builder.h"

/*
 * Where a block makes sure that the ring has room. A conditional exit that needs a check, and comes
 * before it, goes through a stub that has its own.
 */
struct ring_check {
	enum {
		CHECK_NOWHERE,
		CHECK_WITH_FLAGS, /* Before instruction INDEX, which resets them. */
		CHECK_AT_END,     /* Without flags, before the last exit. */
	} kind;
	size_t index;
};

/* Code after the block, for an instruction that may be reading foreign memory. */
struct detour {
	const struct guest_insn *insn;
	exit_id exit; /* The one that is in the ring there. */
	uint32_t
		before; /* Offsets in the arena: after the jump to it, and after the instruction. */
	uint32_t after;
	struct machine_state state;
	bool pointer_is_saved;
};

struct translation {
	struct builder builder;
	const struct block_plan *plan;
	struct arena *arena;
	struct ring_check check;
	exit_id logged; /* What the block's word of the ring holds, on its main path. */
	uint32_t entry;
	uint32_t chain;
	uint32_t syscall;
	uint32_t landing_jump;

	/* Of a check at the end: its short jump, and the state there. */
	uint32_t full_jump;
	struct machine_state full_state;

	struct detour detours[MAX_BLOCK_CHECKED_INSNS];
	size_t detour_count;
};

static inline exit_id next_exit_id(const struct translation *work)
{
	return work->arena->first_exit + work->arena->exits.count;
}

static inline bool ends_indirectly(const struct block_plan *plan)
{
	const struct guest_insn *last = &plan->insns[plan->count - 1];

	return kind_is_indirect(last->kind) && !last->is_followed;
}

/* Where a conditional branch leads off the block's path. */
static inline uint64_t way_out(const struct guest_insn *insn)
{
	return insn->is_followed ? insn->address + insn->size : insn->target;
}

/* translate.c */
size_t gather_code(const struct block_plan *plan, uint8_t *code);

/* Stores the id of the next exit that is not seldom taken. One that is has a stub store its own. */
void log_next_exit(struct translation *work, bool is_first);
void log_exit_in_stub(struct translation *work);

void add_exit(struct translation *work, size_t insn_count, uint64_t target, uint32_t jump);

/* call.c */

/* Pushes the return address of INSN, which the caller then retires. */
void emit_call(struct translation *work, const struct guest_insn *insn);

/* The target is saved, and in rcx. */
void emit_real_return(struct builder *builder);
void add_landing_exit(struct translation *work);

/* indirect.c */

/* Leaves 0 in rcx if, and only if, it held ADDRESS, which is in the module. */
void compare_rcx(struct code_writer *out, uint64_t address);
void emit_ibl_stub(struct translation *work);
void translate_indirect(struct translation *work, const struct guest_insn *insn);
void translate_followed_indirect(struct translation *work, const struct guest_insn *insn,
				 uint64_t expected);

/* popf.c */
void check_popped_flags(struct builder *builder);

/* syscall.c */
void translate_syscall(struct translation *work, const struct guest_insn *insn);

/* source_check.c. Leaves for the runtime unless the program's memory still holds PLAN's code. */
void verify_source(struct builder *builder, const struct block_plan *plan);

/* For a watched block: before it takes its word of the ring, and after. */
void verify_watcher(struct builder *builder, const struct block_plan *plan);
void announce_stores(struct builder *builder, const struct block_plan *plan);

/* values.c */
void translate_fnstenv(struct builder *builder, const struct guest_insn *insn);
void translate_logged(struct translation *work, const struct guest_insn *insn);
void emit_recorded_syscall(struct code_writer *out);

/* The parts of translate_logged(). The first comes just after the instruction. */
void begin_logging(struct builder *builder);
void emit_result(struct code_writer *out, enum x86_register reg);
void log_outputs(struct builder *builder, const struct guest_insn *insn);

/* foreign_access.c */
void emit_address_to_rcx(struct code_writer *out, const struct guest_insn *insn);

/* Before INSN. Unless the result is NULL, it goes to the second just after INSN. */
struct detour *check_foreign_access(struct translation *work, const struct guest_insn *insn);
void end_foreign_access(struct builder *builder, struct detour *detour);
void emit_detours(struct translation *work);

/* ring_check.c */

/* Whether an exit to TARGET may be taken only after a check. */
bool needs_check(const struct block_plan *plan, uint64_t target);
struct ring_check plan_ring_check(const struct block_plan *plan);

void check_with_flags(struct builder *builder);

/* Both do nothing unless that is the block's kind of check. The first leaves rcx spilled. */
void check_at_end(struct translation *work);
void finish_check_at_end(struct translation *work);

/* Uses rcx. Returns the short jump that it takes if the ring is full. */
uint32_t compare_without_flags(struct code_writer *out);

/* Writes a stub that calls on the runtime and goes on at RESUME. Returns its offset. */
uint32_t add_ring_stub(struct arena *arena, uint32_t resume);

/* Writes a stub that checks and then leaves. Returns the offset of its last displacement. */
uint32_t add_checking_exit(struct arena *arena);

#endif

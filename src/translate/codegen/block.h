/*
 * Translated code. A block is one path through the program, with an exit wherever the program may
 * leave that path. On entry it takes the next word of the ring, and before each stretch it stores
 * there the id of the exit that ends the stretch. So the word that is left behind says which
 * instructions ran. Only an exit that is seldom taken has a stub, which stores its id instead.
 */
#ifndef BACKTRAIL_TRANSLATE_CODEGEN_BLOCK_H
#define BACKTRAIL_TRANSLATE_CODEGEN_BLOCK_H

#include "replay/base/vector.h"
#include "replay/image/image.h"
#include "src/translate/codegen/pages.h"
#include "src/translate/codegen/pool.h"
#include "src/translate/x86/decode.h"
#include "src/translate/x86/runtime.h"
#include "src/translate/x86/x86.h"

enum {
	MAX_BLOCK_INSNS = 128,
	MAX_BLOCK_LOGGED_INSNS = 24, /* Their results fit in the slack, beside a granule's words. */
	MAX_BLOCK_CHECKED_INSNS = 32, /* For foreign memory. Each takes much code. */

	/*
	 * A block need not check the ring before an exit that goes forward within its granule. So
	 * at most a word for each byte of a granule is written past the limit. A granule is a page,
	 * so that it is the same wherever a module is loaded.
	 */
	GRANULE_SIZE = GUEST_PAGE_SIZE,
	SLACK_WORDS = GRANULE_SIZE + GUEST_PAGE_SIZE / sizeof(uint32_t),
};

typedef uint32_t exit_id;

/* Code often stores only the low byte of an id, so ids can be moved only by a multiple of this. */
enum {
	EXIT_ID_ALIGNMENT = 256
};

/* How the machine differs from the program's view of it. */
enum state_flags {
	STATE_ENTERED = 1 << 0, /* The newest word of the ring is this block's, and not final. */
	STATE_POINTER_SPILLED = 1 << 1,
	STATE_R11_LIVE = 1 << 2, /* r11 holds the program's value. */
	STATE_FLAGS_SPILLED = 1 << 3,
	STATE_TARGET_IN_RCX = 1 << 4,
	STATE_TARGET_SAVED = 1 << 5,
	STATE_AFTER_SYSCALL = 1 << 6, /* rcx holds an address in the cache. */
	STATE_UNSTABLE = 1 << 7,      /* Cannot be undone, but a few harmless steps lead on. */
};

/* Holds from its offset in the block up to the next point. */
struct state_map_entry {
	uint16_t offset;
	uint8_t done; /* Instructions of the block that have run. */
	uint8_t state;
	uint8_t spilled; /* The register that is in the local state's spill field, or NO_REGISTER.
			  */
};

struct block_insn {
	int32_t offset; /* From the block's address. */
	uint8_t size;
	uint8_t kind;
	uint16_t popped;
};

/* It outlives its code's validity, since rings may still name its exits. */
struct block {
	uint64_t address;
	uint64_t next; /* Where the program goes on if it takes no earlier exit. */
	struct arena *arena;
	mapping_id mapping;

	/* Offsets in the arena. */
	uint32_t start;
	uint32_t entry; /* After START if there is an indirect-branch stub for indirect branches. */
	uint32_t chain; /* Of the literal that leads from its stub to the next. */

	exit_id incoming; /* The first of the exits that are linked to it. */
	struct block *next_ibl_stub;
	struct block *next_in_bucket;
	bool changing;
	bool is_watched; /* Its code is writable, but not without our knowing. */
	bool dead;
	bool is_dormant; /* It is dead, but will be revived if its code is found unchanged. */
	bool is_superblock;
	uint8_t insns_run; /* The most that it has been seen to run. */
	uint8_t listed_in; /* A bit for each block list that has it. */
	uint32_t samples;

	uint16_t insn_count;
	uint16_t state_count;
	uint16_t code_size;
	const struct block_insn *insns; /* Then its state map, and then its code. */
	const struct state_map_entry *state_map;
	const uint8_t *code; /* The program's instructions, one after the other. */
};

typedef VECTOR(struct block *) block_vector;

struct exit {
	struct block *block;
	uint32_t jump;    /* The arena offset of its 32-bit displacement; 0 if it is indirect. */
	uint32_t syscall; /* The arena offset of the system call before it, or 0. */
	exit_id next_incoming; /* Or, while its target has no block, the next that waits. */
	uint8_t insn_count;
	bool linked;
	bool is_waiting;
};

struct arena_part {
	uint32_t used; /* Both are offsets in the arena. */
	uint32_t end;
};

/* What must change in translated code if it, or its module, is moved. */
enum relocation_kind {
	RELOCATE_IN_ARENA, /* A displacement, at an instruction's end, to a place in the arena. */
	RELOCATE_PC_RELATIVE, /* A displacement to a place in the module. */
	RELOCATE_ADDRESS,     /* All 64 bits of an address in the module. */
	RELOCATE_EXIT_ID,
	RELOCATE_COMPARISON, /* An address in the module, in place of code that compares with it. */
};

struct relocation {
	uint32_t offset : 29; /* In the arena. */
	uint32_t kind : 3;
};

/* Memory for translations, near the code that it serves. */
struct arena {
	uint64_t address; /* In the program. */
	uint8_t *bytes;   /* The same memory, for us. */
	uint32_t size;
	uint64_t serves;

	uint32_t populated; /* The pages of code before this offset exist. */
	struct arena_part code;
	struct arena_part stubs;
	struct arena_part literals;
	uint64_t *targets; /* Of the exits. In the arena, for a thread that has lost us. */

	exit_id first_exit;
	VECTOR(struct exit) exits;
	block_vector blocks; /* By rising offset. */

	bool is_relocatable; /* Its code is written to be persisted, and does not run here. */
	VECTOR(struct relocation) relocations;
};

/* The instructions chosen for a block. */
struct block_plan {
	struct guest_insn insns[MAX_BLOCK_INSNS];
	size_t count;
	uint64_t next;
	size_t most_insns; /* Or 0, for as many as suit the kind of block. */
	mapping_id mapping;
	bool changing; /* Its code can change without our knowing. */
	bool is_watched;
	bool may_outlive_us; /* The program does, however we die. */
	bool with_ibl_stub;
	bool is_superblock;
	bool always_checks;
	bool has_real_calls; /* Only its last instruction can then be a call. */
	bool records_values;
	bool is_in_vdso;
	enum foreign_checks foreign_checks;
};

/* Whether INSN must find out, each time, if it reads foreign memory. */
static inline bool plan_checks_access(const struct block_plan *plan, const struct guest_insn *insn)
{
	if (plan->foreign_checks == CHECKS_NONE || insn->access.kind == ACCESS_NONE ||
	    insn->has_fs || insn_is_logged(insn, plan->is_in_vdso))
		return false;
	return plan->foreign_checks == CHECKS_ALL ||
	       (!insn->access.is_on_stack && !insn->is_pc_relative);
}

static inline uint64_t block_insn_address(const struct block *block, size_t index)
{
	return index < block->insn_count ? block->address + block->insns[index].offset
					 : block->next;
}

static inline bool block_has_ibl_stub(const struct block *block)
{
	return block->entry != block->start;
}

/* Of its instructions, state map and code together. */
static inline size_t block_tables_size(const struct block *block)
{
	return block->insn_count * sizeof(*block->insns) +
	       block->state_count * sizeof(*block->state_map) + block->code_size;
}

static inline void block_set_tables(struct block *block, const void *tables)
{
	block->insns = tables;
	block->state_map = (const void *)(block->insns + block->insn_count);
	block->code = (const void *)(block->state_map + block->state_count);
}

static inline uint64_t block_entry(const struct block *block)
{
	return block->arena->address + block->entry;
}

static inline uint64_t exit_target(const struct exit *exit)
{
	const struct arena *arena = exit->block->arena;

	return arena->targets[exit - arena->exits.items];
}

/* That of a landing pad is its block's last. It is linked like any other, but no ring names it. */
static inline bool exit_is_landing(const struct exit *exit)
{
	return !exit->insn_count;
}

static inline bool kind_is_indirect(enum insn_kind kind)
{
	return kind == INSN_JUMP_INDIRECT || kind == INSN_CALL_INDIRECT || kind == INSN_RETURN;
}

/* loop and jrcxz, which have only a short form and no opposite. */
static inline bool is_counted_branch(const struct guest_insn *insn)
{
	return insn->opcode >= OPCODE_LOOPNE;
}

/* arena.c */

/* How much of each part of an arena some code takes. */
struct arena_usage {
	uint32_t code;
	uint32_t stubs;
	uint32_t literals;
	uint32_t exits;
};

static inline void arena_usage_add(struct arena_usage *sum, struct arena_usage more)
{
	sum->code += more.code;
	sum->stubs += more.stubs;
	sum->literals += more.literals;
	sum->exits += more.exits;
}

void arena_reset(struct arena *arena);
void arena_deinit(struct arena *arena);

/* For EXTRA, and for one more block after it. */
bool arena_has_room(const struct arena *arena, struct arena_usage extra);

/* Before SIZE bytes of code are written. */
void arena_populate(struct arena *arena, uint32_t size);

/* Before NEXT is written, which is the first of what is LEFT. */
void arena_populate_parts(struct arena *arena, struct arena_usage next, struct arena_usage left);

/* The block whose code holds OFFSET, or NULL in the runtime and the stubs. */
const struct block *arena_block_at(const struct arena *arena, uint32_t offset);

/* Points EXIT to ADDRESS while threads may be running it. False if there is no room for that. */
bool exit_redirect(const struct exit *exit, uint64_t address);

/* call.c. Whether CODE, in an unstable state, pops what a real call or return has just pushed. */
bool pops_landing_word(const uint8_t *code);

/* indirect.c. Writes the code that a RELOCATE_COMPARISON at OFFSET stands for. */
void relocate_comparison(struct arena *arena, uint32_t offset, uint64_t address);

/* translate.c. ARENA has room. The new block's exits are the last of the arena's. */
MUST_CHECK struct bkt_error *translate(const struct block_plan *plan, struct arena *arena,
				       struct pool *pool, struct block **ret);

#endif

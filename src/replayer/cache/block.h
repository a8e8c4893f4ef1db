/* What goes into one translation, and what comes out. */
#ifndef BACKTRAIL_REPLAYER_CACHE_BLOCK_H
#define BACKTRAIL_REPLAYER_CACHE_BLOCK_H

#include "src/replayer/cache/assembler.h"
#include "src/replayer/cache/path_hash.h"
#include "src/replayer/cache/probe_code.h"

enum {
	MAX_PLAN_INSNS = 96,
	/* Bounds on one translation. */
	MAX_BLOCK_SIZE = 80 * 1024,
	MAX_BLOCK_POINTS = 13 * MAX_PLAN_INSNS,
};

/* An address can have a translation for each set of these. */
enum variant {
	VARIANT_CAREFUL = 1 << 0, /* It can stop before any instruction. */
	VARIANT_WATCH_WRITES = 1 << 1,
	VARIANT_WATCH_READS = 1 << 2,
	VARIANT_FREE = 1 << 3, /* Away from the recording, so no results are logged. */
	VARIANT_COUNT = 1 << 4,
};

/* All but the first two are traps. */
enum point_kind {
	POINT_OURS,
	POINT_INSN,
	POINT_MISS,
	POINT_STALE,         /* The code has changed. */
	POINT_NEAR_END,      /* The rest of the run is for careful blocks. */
	POINT_END,           /* The countdown is 0, and has changed places with rcx. */
	POINT_NO_RESULTS,    /* Go on after the trap once there are more. */
	POINT_BEFORE_ACCESS, /* Likewise. */
	POINT_AFTER_REPEAT,
	POINT_PROBES_FULL,   /* Likewise, once they have been read. */
	POINT_UNLOGGED_READ, /* Of the foreign bytes that the slots name. */
};

/* How to find the program's state from OFFSET up to the next point. */
struct point {
	uint64_t pc;
	uint32_t offset;
	uint32_t addend;  /* With WAS_MULTIPLIED, takes the pending instructions out of the hash. */
	uint8_t kind;     /* enum point_kind */
	uint8_t pending;  /* Instructions that were counted, from PC on. */
	uint8_t spilled;  /* A register that waits in SLOT_SPILL, or NO_REGISTER. */
	bool has_own_r10; /* The register holds the program's value, and not ours. */
	bool has_own_r11;
	bool was_multiplied;
	bool is_careful;
};

typedef VECTOR(struct point) point_vector;

struct replay_plan {
	struct guest_insn insns[MAX_PLAN_INSNS]; /* With is_followed and seldom_leaves. */
	bool is_logged[MAX_PLAN_INSNS];
	const struct probe_set *probes; /* Or NULL. */
	size_t count;
	uint64_t next;
	unsigned variant;
	bool is_changing;     /* Its code can be written, so it must compare that on entry. */
	bool checks_accesses; /* For foreign memory. */
	uint32_t chain;       /* If indirect branches are to land here: where others go on to. */
};

static inline bool has_choice(const struct guest_insn *insn)
{
	return insn->kind == INSN_CONDITIONAL || insn->kind == INSN_JUMP_INDIRECT ||
	       insn->kind == INSN_CALL_INDIRECT || insn->kind == INSN_RETURN;
}

/* The displacement at JUMP leads to the trap at STUB, until it is linked to TARGET's block. */
struct block_exit {
	uint64_t target;
	uint32_t jump;
	uint32_t stub;
};

struct generated_block {
	uint32_t landing;
	uint32_t chain_jump; /* The displacement in it. */
	uint32_t entry;
	struct block_exit exits[MAX_PLAN_INSNS + 1];
	size_t exit_count;
};

#endif

/*
 * A hash of the instructions that ran, in their order. Each adds a hash of its address and bytes,
 * and one that may go backwards then multiplies. Between two of those the addresses rise, so the
 * sum leaves no doubt about the order. It does not matter how a path is cut into blocks or runs,
 * and translated code keeps the hash up with one lea for each branch.
 */
#ifndef BACKTRAIL_REPLAYER_CACHE_PATH_HASH_H
#define BACKTRAIL_REPLAYER_CACHE_PATH_HASH_H

#include "replay/base/hash_map.h"
#include "src/translate/x86/decode.h"

#define PATH_MULTIPLIER 9U
#define PATH_MULTIPLIER_INVERSE 0x38e38e39U

/* What some instructions do to the hash. */
struct path_step {
	uint32_t multiplier;
	uint32_t addend;
};

#define NO_PATH_STEP ((struct path_step){ 1, 0 })

static inline bool may_go_backwards(const struct guest_insn *insn)
{
	if (insn->kind == INSN_CONDITIONAL || insn->kind == INSN_JUMP || insn->kind == INSN_CALL)
		return insn->target <= insn->address;
	return insn->kind == INSN_JUMP_INDIRECT || insn->kind == INSN_CALL_INDIRECT ||
	       insn->kind == INSN_RETURN;
}

static inline struct path_step path_extend(struct path_step step, const struct guest_insn *insn)
{
	uint32_t multiplier = may_go_backwards(insn) ? PATH_MULTIPLIER : 1;
	uint32_t own = (uint32_t)hash_bytes(insn->code, insn->size, insn->address);

	return (struct path_step){ step.multiplier * multiplier, (step.addend + own) * multiplier };
}

static inline uint32_t path_apply(struct path_step step, uint32_t hash)
{
	return hash * step.multiplier + step.addend;
}

static inline struct path_step path_join(struct path_step first, struct path_step second)
{
	return (struct path_step){ first.multiplier * second.multiplier,
				   path_apply(second, first.addend) };
}

#endif

/* Where the busy branches of a recording usually go. It shapes blocks, and is never relied on. */
#ifndef BACKTRAIL_REPLAYER_CACHE_BRANCH_BIAS_H
#define BACKTRAIL_REPLAYER_CACHE_BRANCH_BIAS_H

#include "replay/base/hash_map.h"
#include "replay/trace.h"
#include "src/translate/x86/decode.h"

/* Counts from samples of the histories. */
struct branch_bias {
	struct hash_map executions; /* By address. */
	struct hash_map jumps;      /* By a hash of a branch's address and its target. */
	struct hash_map targets;    /* By a branch's address: where it has gone most often. */
	bool is_arbitrary;          /* For tests: its answers are as often wrong as right. */
};

void branch_bias_init(struct branch_bias *bias);
void branch_bias_deinit(struct branch_bias *bias);

/* Adds samples of the times from START up to END. */
MUST_CHECK struct bkt_error *branch_bias_sample(struct branch_bias *bias, struct trace *trace,
						uint64_t start, uint64_t end);

bool branch_bias_is_busy(const struct branch_bias *bias, uint64_t address);

/* Where INSN, a branch that has a choice, usually goes if it is usually taken. Otherwise 0. */
uint64_t branch_bias_target(const struct branch_bias *bias, const struct guest_insn *insn);

/* Whether INSN, a conditional branch, is known to go nearly always the same way. */
bool branch_bias_is_strong(const struct branch_bias *bias, const struct guest_insn *insn);

#endif

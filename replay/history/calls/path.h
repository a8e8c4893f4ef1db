/*
 * Paths: strings of run ids that a source names by one 32-bit word, as the software tracer does
 * with the exits of its blocks. What a path does to the call stack is worked out once.
 */
#ifndef BACKTRAIL_HISTORY_CALLS_PATH_H
#define BACKTRAIL_HISTORY_CALLS_PATH_H

#include "replay/history/calls/rules.h"

enum {
	MAX_PATH_INSNS = 128,
	COPIED_IDS = 8,
};

/* What a step does to the call stack. */
enum stack_effect {
	STACK_KEPT,
	STACK_CALL,
	STACK_TAIL_CALL,
	STACK_RETURN,
	/* It may leave a moved part. The default rule holds unless a tail call is on top. */
	STACK_REJOIN,
	STACK_UNDECIDED,
};

/* A step that changes the stack or depends on it, and is not undone within its path. */
struct open_step {
	uint32_t effect;
	uint32_t operand; /* The run that calls, or the low half of the address returned to. */
};

/* The steps inside a path are those between its ids. Its open steps follow the ids. */
struct path {
	uint8_t count;
	uint8_t insns;
	uint8_t segments; /* That begin inside. */
	uint8_t open_steps;
	bool needs_resolver; /* For the step to it, or for one inside. */

	/* From its first and last runs, so that most steps between paths need nothing else. */
	uint8_t exit_flags;
	uint16_t entry_key;
	uint16_t exit_key;
	uint32_t start;
	uint32_t end;

	run_id ids[];
};

/* The step from run FROM to run TO. Returns whether it begins a segment. */
static inline bool describe_step(const struct run_summary *summaries, run_id from_id, run_id to_id,
				 struct open_step *ret)
{
	const struct run_summary *from = &summaries[from_id];
	const struct run_summary *to = &summaries[to_id];
	enum rule rule = default_rule(from, to);

	*ret = (struct open_step){ STACK_KEPT, from_id };
	if (step_needs_resolver(from, to)) {
		bool is_direct = from->last == INSN_JUMP || from->last == INSN_CONDITIONAL;

		ret->effect =
			is_direct && !step_is_watched(from, to) ? STACK_REJOIN : STACK_UNDECIDED;
	} else if (rule == RULE_RETURN) {
		*ret = (struct open_step){ STACK_RETURN, to->start };
	} else if (rule == RULE_CALL || rule == RULE_TAIL_CALL) {
		ret->effect = rule == RULE_CALL ? STACK_CALL : STACK_TAIL_CALL;
	}
	return rule != RULE_CONTINUE;
}

/* All zeros is empty. */
struct path_table {
	u32_vector ends; /* By word: where in POOL its path's header ends, or 0. */
	u32_vector pool;
	uint64_t serial; /* The store's name for the table, from when it first sees it. */
};

void path_table_deinit(struct path_table *table);

/* WORD has no path yet, and the table grows with it. IDS are runs of up to MAX_PATH_INSNS. */
MUST_CHECK struct bkt_error *path_table_add(struct path_table *table, const struct run_table *runs,
					    uint32_t word, const run_id *ids, size_t count);

/* Or NULL. It lasts until the table grows. */
static inline const struct path *path_table_find(const struct path_table *table, uint32_t word)
{
	if (word >= table->ends.count || !table->ends.items[word])
		return NULL;
	return (const struct path *)(table->pool.items + table->ends.items[word]) - 1;
}

/*
 * Each lookup takes two loads that often miss the cache. SOON is needed before LATER is. Unless
 * this is inlined early, GCC drops the call as having no effect.
 */
__attribute__((always_inline)) static inline void
path_table_prefetch(const struct path_table *table, uint32_t soon, uint32_t later)
{
	if (later < table->ends.count)
		__builtin_prefetch(table->ends.items + later);
	if (soon < table->ends.count) {
		const struct path *end =
			(struct path *)(table->pool.items + table->ends.items[soon]);

		__builtin_prefetch((char *)end - sizeof(*end));
		__builtin_prefetch((char *)end + COPIED_IDS * sizeof(run_id) - 1);
	}
}

static inline const struct open_step *path_open_steps(const struct path *path)
{
	return (const struct open_step *)(path->ids + path->count);
}

/* It writes up to COPIED_IDS too many, which is faster than counting. Returns the end. */
static inline run_id *path_copy_ids(const struct path *path, run_id *to)
{
	typedef run_id many_ids
		__attribute__((vector_size(COPIED_IDS * sizeof(run_id)), aligned(4), may_alias));
	size_t count = path->count;
	size_t done = 0;

	do {
		*(many_ids *)(to + done) = *(const many_ids *)(path->ids + done);
		done += COPIED_IDS;
	} while (__builtin_expect(done < count, false));
	return to + count;
}

#endif

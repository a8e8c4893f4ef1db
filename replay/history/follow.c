/*
 * Most steps stay within a function. One pass, which has no branch to mispredict, picks out the
 * others, and a second follows those.
 */
#include "replay/history/follow.h"

enum {
	STRIDE_IDS_MASK = (1 << STRIDE_INSNS_SHIFT) - 1
};

_Static_assert((int)MAX_FOLLOWED_IDS <= (int)STRIDE_IDS_MASK, "a position holds an index");

/* A position is a sum of strides: how many ids, and how many instructions, lie before it. */
static inline size_t index_at(uint32_t position)
{
	return position & STRIDE_IDS_MASK;
}

/* How many ids there are before the first unknown one. */
static size_t count_known(const run_id *ids, size_t count, run_id id_limit)
{
	typedef run_id lanes __attribute__((vector_size(16), aligned(sizeof(run_id))));
	const size_t lane_count = sizeof(lanes) / sizeof(run_id);
	lanes overflows = { 0 };
	size_t known = 0;

	/* An id that is too high has RUN_ID_LIMIT's bit set, itself or in the difference. */
#pragma GCC unroll 4
	for (; known + lane_count <= count; known += lane_count) {
		lanes some = *(const lanes *)(ids + known);
		overflows |= some | (id_limit - 1 - some);
	}
	for (size_t lane = 0; lane < lane_count; lane++) {
		if (overflows[lane] & RUN_ID_LIMIT)
			known = 0;
	}
	while (known < count && ids[known] < id_limit)
		known++;
	return known;
}

/* Lists the positions of the steps that may matter, and then the end. Returns how many steps. */
static size_t skim(const struct run_keys *keys, run_id previous, const run_id *ids, size_t count,
		   uint32_t *restrict positions)
{
	uint16_t exit_key = keys[previous].exit_key;
	uint32_t position = 0;
	size_t listed = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++) {
		const struct run_keys *to = &keys[ids[i]];

		positions[listed] = position;
		listed += (uint16_t)(to->entry_key ^ exit_key) > 0;
		exit_key = to->exit_key;
		position += to->stride;
	}
	positions[listed] = position;
	return listed;
}

/* Whether the step may be a longjmp, a catch, or the end of a handler. */
static inline bool may_unwind(const struct run_summary *from, const struct run_summary *to)
{
	if (from->last == INSN_JUMP_INDIRECT)
		return !(to->flags & RUN_STARTS_FUNCTION);
	return from->last == INSN_SYSCALL;
}

/* The new top of the stack, or NULL if the resolver must decide. A quiet step begins no segment. */
static inline struct link *follow_any_step(const struct run_summary *summaries, run_id from_id,
					   const struct run_summary *to, struct link *top,
					   uint32_t *quiet_steps)
{
	const struct run_summary *from = &summaries[from_id];

	if ((from->flags & RUN_WATCH_EXIT) || (to->flags & RUN_WATCH_ENTRY) ||
	    (from->function != to->function && may_unwind(from, to)))
		return NULL;

	enum rule rule = default_rule(from, to);
	if (rule == RULE_CALL) {
		*++top = (struct link){ .id = from_id, .kind = LINK_CALL };
	} else if (rule == RULE_RETURN) {
		top -= top->tail_calls;
		if (!link_returns_to(summaries, top--, to))
			return NULL;
	} else if (rule == RULE_TAIL_CALL) {
		top -= top->tail_calls >= MAX_TAIL_CALLS;
		top[1] = link_above(top, (struct link){ .id = from_id, .kind = LINK_TAIL_CALL });
		top++;
	}
	*quiet_steps += rule == RULE_CONTINUE;
	return top;
}

size_t follow_default_rules(struct history *history, const run_id *ids, size_t count)
{
	struct resolver *resolver = &history->resolver;
	const struct run_table *runs = resolver->runs;
	const struct run_summary *summaries = runs->summaries.items;
	struct link *const old_top = vector_last(&resolver->stack);
	struct link *top = old_top;
	struct link *lowest = top;
	uint32_t positions[MAX_FOLLOWED_IDS + 1];
	uint32_t quiet_steps = 0;

	count = count_known(ids, count, run_table_end(runs));

	const uint32_t *last = positions + skim(runs->keys.items, ids[-1], ids, count, positions);
	const uint32_t *step = positions;
	for (; step < last; step++) {
		const run_id *at = ids + index_at(*step);
		run_id from_id = at[-1];
		const struct run_summary *from = &summaries[from_id];
		const struct run_summary *to = &summaries[at[0]];
		uint8_t kind =
			(from->flags & (RUN_CALLS | RUN_RETURNS)) | (to->flags & RUN_WATCH_ENTRY);

		if (kind == RUN_CALLS && from->end != to->start) {
			*++top = (struct link){ .id = from_id, .kind = LINK_CALL };
			continue;
		}
		if (kind == RUN_RETURNS && link_returns_to(summaries, top, to)) {
			top--;
		} else {
			struct link *new_top =
				follow_any_step(summaries, from_id, to, top, &quiet_steps);
			if (!new_top)
				break;
			top = new_top;
		}
		lowest = MIN(lowest, top);
	}

	uint32_t end = *step;
	if (!end)
		return 0;

	/* One link more than was popped, in case a tail call replaced it. */
	history->lowest_depth =
		MIN(history->lowest_depth, (uint32_t)MAX(lowest - resolver->stack.items, 1));
	history->open.lowest_level =
		MIN(history->open.lowest_level, resolver->level + (lowest - old_top));
	history->open.insns += end >> STRIDE_INSNS_SHIFT;
	history->open.segments += (uint32_t)(step - positions) - quiet_steps;
	history->open.trailing_events = 0;
	resolver->level += top - old_top;
	resolver->stack.count += top - old_top;
	resolver->origin = ids[index_at(end) - 1];
	return index_at(end);
}

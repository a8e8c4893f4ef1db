/*
 * One pass, which has no branch to mispredict, picks out the steps that leave a function, and a
 * second follows those.
 */
#include "replay/history/calls/follow.h"

#include <assert.h>

enum {
	STRIDE_IDS_MASK = (1 << STRIDE_INSNS_SHIFT) - 1,
	MAX_SKIM = 1024,
};

_Static_assert((int)MAX_SKIM <= (int)STRIDE_IDS_MASK, "a position holds an index");

struct follower {
	const struct run_table *runs;
	const struct run_summary *summaries;
	const run_id *next;
	struct activation *top;
	struct activation *lowest;
	uint32_t insns;
	uint32_t segments;
};

enum outcome {
	STEP_REFUSED, /* The resolver must decide. */
	STEP_CONTINUES,
	STEP_BEGINS_SEGMENT,
};

static inline void pop_to(struct follower *follower, struct activation *top)
{
	follower->top = top;
	follower->lowest = MIN(follower->lowest, top);
}

static inline enum outcome follow_rare_step(struct follower *follower, run_id from_id,
					    const struct run_summary *to)
{
	const struct run_summary *from = &follower->summaries[from_id];
	struct activation *top = follower->top;

	if (step_needs_resolver(from, to))
		return STEP_REFUSED;

	enum rule rule = default_rule(from, to);
	if (rule == RULE_RETURN) {
		top -= top->tail_calls;
		if (!activation_returns_to(follower->summaries, top, to))
			return STEP_REFUSED;
		pop_to(follower, top - 1);
	} else if (rule == RULE_TAIL_CALL) {
		top -= top->tail_calls >= MAX_TAIL_CALLS;
		top[1] = activation_above(
			top, (struct activation){ .id = from_id, .kind = ACTIVATION_TAIL_CALL });
		follower->top = top + 1;
	}
	return rule == RULE_CONTINUE ? STEP_CONTINUES : STEP_BEGINS_SEGMENT;
}

/* Follows the step from AT[-1] to AT[0]. */
__attribute__((always_inline)) static inline enum outcome follow_step(struct follower *follower,
								      const run_id *at)
{
	const struct run_summary *from = &follower->summaries[at[-1]];
	const struct run_summary *to = &follower->summaries[at[0]];
	uint8_t kind = (from->flags & (RUN_CALLS | RUN_RETURNS)) | (to->flags & RUN_WATCH_ENTRY);

	if (kind == RUN_CALLS && from->end != to->start)
		*++follower->top = (struct activation){ .id = at[-1], .kind = ACTIVATION_CALL };
	else if (kind == RUN_RETURNS &&
		 activation_returns_to(follower->summaries, follower->top, to))
		pop_to(follower, follower->top - 1);
	else
		return follow_rare_step(follower, at[-1], to);
	return STEP_BEGINS_SEGMENT;
}

/* A position is a sum of strides: how many ids, and how many instructions, lie before it. */
static inline size_t index_at(uint32_t position)
{
	return position & STRIDE_IDS_MASK;
}

/*
 * Lists the positions of the steps that may matter, and then that of the end or of an unknown id.
 * Returns how many steps.
 */
static inline size_t skim(const struct run_table *runs, const run_id *ids, size_t count,
			  uint32_t *restrict positions)
{
	const struct run_keys *keys = runs->keys.items;
	const size_t id_limit = runs->keys.count;
	uint16_t exit_key = keys[ids[-1]].exit_key;
	uint32_t position = 0;
	size_t listed = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		if (ids[i] >= id_limit)
			break;

		const struct run_keys *to = &keys[ids[i]];
		positions[listed] = position;
		listed += to->entry_key != exit_key;
		exit_key = to->exit_key;
		position += to->stride;
	}
	positions[listed] = position;
	return listed;
}

/* False if it stops early. */
static inline bool follow_skimmed(struct follower *follower, size_t count)
{
	uint32_t positions[MAX_SKIM + 1];
	const uint32_t *last = positions + skim(follower->runs, follower->next, count, positions);
	const uint32_t *step = positions;

	for (; step < last; step++) {
		enum outcome outcome = follow_step(follower, follower->next + index_at(*step));

		if (outcome == STEP_REFUSED)
			break;
		follower->segments += outcome == STEP_BEGINS_SEGMENT;
	}
	follower->next += index_at(*step);
	follower->insns += *step >> STRIDE_INSNS_SHIFT;
	return index_at(*step) == count;
}

void follow_finish(struct resolver *resolver, const struct activation *top,
		   const struct activation *lowest, run_id last, struct followed_ids *followed)
{
	const struct activation *old_top = vector_last(&resolver->stack);

	/* One activation more than was popped, in case a tail call replaced it. */
	followed->lowest_depth = (uint32_t)MAX(lowest - resolver->stack.items, 1);
	followed->lowest_level = resolver->level + (lowest - old_top);
	resolver->level += top - old_top;
	resolver->stack.count += top - old_top;
	resolver->origin = last;
}

void follow_default_rules(struct resolver *resolver, const run_id *ids, size_t count,
			  struct followed_ids *ret)
{
	struct follower follower = {
		.runs = resolver->runs,
		.summaries = resolver->runs->summaries.items,
		.next = ids,
		.top = vector_last(&resolver->stack),
		.lowest = vector_last(&resolver->stack),
	};
	const run_id *end = ids + count;

	assert(ids[-1] == resolver->origin);
	assert(resolver->stack.count + count <= resolver->stack.capacity);
	for (bool goes_on = true; goes_on && follower.next < end;)
		goes_on = follow_skimmed(&follower, MIN(end - follower.next, MAX_SKIM));

	*ret = (struct followed_ids){ follower.next - ids, follower.insns, follower.segments };
	follow_finish(resolver, follower.top, follower.lowest, follower.next[-1], ret);
}

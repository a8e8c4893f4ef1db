/* Shared by the files that hold the resolver's heuristics. */
#ifndef BACKTRAIL_HISTORY_CALLS_DECIDE_PRIVATE_H
#define BACKTRAIL_HISTORY_CALLS_DECIDE_PRIVATE_H

#include "replay/history/calls/resolver.h"

enum {
	NOT_ON_STACK = 0 /* Depth 0 is the bottom, which no search looks for. */
};

/* One step to be decided. */
struct step {
	const struct resolver *resolver;
	const struct run_summary *summaries;
	const struct activation *stack;
	size_t depth;
	const struct run_summary *from;
	const struct run_summary *to;
	size_t search_floor;
	uint64_t searched;
};

/* The nearest activation below depth END that is not a tail call. */
static inline size_t real_activation_below(const struct step *step, size_t end)
{
	return end - 1 - step->stack[end - 1].tail_calls;
}

static inline bool returns_to_target(const struct step *step, size_t depth)
{
	return activation_returns_to(step->summaries, &step->stack[depth], step->to);
}

static inline bool is_gap(const struct step *step, size_t depth)
{
	return step->stack[depth].kind == ACTIVATION_GAP;
}

static inline struct decision keep_stack(uint8_t entry)
{
	return (struct decision){ .entry = entry };
}

/* Leaves DEPTH activations on the stack. */
static inline struct decision pop_to(const struct step *step, size_t depth, uint8_t entry)
{
	uint32_t before = (uint32_t)step->resolver->level;
	uint32_t after = before;

	for (size_t i = step->depth; i-- > depth;)
		after = is_gap(step, i) ? step->stack[i].id : after - 1;
	return (struct decision){
		.popped = (uint32_t)(step->depth - depth),
		.level_change = (int32_t)(after - before),
		.entry = entry,
	};
}

static inline struct decision and_push(struct decision decision, enum activation_kind kind,
				       run_id id)
{
	decision.pushes = true;
	decision.activation = (struct activation){ .id = id, .kind = kind };
	decision.level_change += kind != ACTIVATION_GAP;
	return decision;
}

/* decide.c */

/* If the target continues an invocation on the stack, the depth of the call which that made. */
size_t find_invocation(struct step *step);

/* decide_switch.c */

/* After swapcontext() or setcontext(). */
struct decision decide_context_switch(struct step *step);

/* After any other switch of stacks, and at the start of Go's scheduler. */
struct decision decide_stack_switch(const struct step *step);
struct decision decide_goroutine_switch(struct step *step);

/* Whether a return from DEPTH goes to a caller that was on a resumed stack. */
bool is_resumed_base(const struct step *step, size_t depth);

#endif

/*
 * The heuristics for coroutines. Those of swapcontext() are nested under the thread's own stack for
 * as long as each can be recognised by where it was suspended. From then on, and for all others,
 * nothing is assumed here: see suspended.h.
 */
#include "replay/history/calls/decide_private.h"

static bool coroutine_returns_to_target(const struct step *step, const activation_vector *coroutine)
{
	const struct activation *top = vector_last(coroutine);

	return top->tail_calls < coroutine->count &&
	       activation_returns_to(step->summaries, top - top->tail_calls, step->to);
}

static bool is_same_coroutine_stack(const activation_vector *a, const activation_vector *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++) {
		if (a->items[i].id != b->items[i].id && a->items[i].kind != ACTIVATION_TAIL_CALL)
			return false;
	}
	return true;
}

static const activation_vector *find_suspended(const struct step *step, bool *ambiguous)
{
	const activation_vector *found = NULL;

	*ambiguous = false;
	vector_for_each(coroutine, &step->resolver->suspended) {
		if (!coroutine_returns_to_target(step, coroutine))
			continue;
		if (!found) {
			found = coroutine;
		} else if (!is_same_coroutine_stack(found, coroutine)) {
			*ambiguous = true;
			break;
		}
	}
	return found;
}

/* How many activations belong to the thread's own stack, below any coroutine. */
static size_t root_depth(const struct step *step)
{
	size_t depth = step->resolver->context_depth;

	if (depth < step->depth && step->stack[depth].kind >= ACTIVATION_CONTEXT)
		return depth;
	return step->depth;
}

static struct decision enter_coroutine(const struct step *step, const activation_vector *coroutine)
{
	struct decision decision = pop_to(step, root_depth(step), SEGMENT_CONTEXT);

	decision = and_push(decision, ACTIVATION_CONTEXT, step->resolver->origin);
	decision.resumed = coroutine;
	decision.level_change += (int32_t)decision_resumed_count(&decision);
	return decision;
}

/* Only getcontext makes a context in the middle of a function that is still running. */
static size_t find_running_target(struct step *step)
{
	if (step->from->role == ROLE_SET_CONTEXT ||
	    hash_map_get(&step->resolver->setjmp_sites, step->to->start))
		return find_invocation(step);
	return NOT_ON_STACK;
}

static struct decision decide_context_target(struct step *step)
{
	size_t root = root_depth(step);
	size_t root_call = real_activation_below(step, root);
	bool may_be_root = root < step->depth && returns_to_target(step, root_call);
	bool ambiguous;
	const activation_vector *coroutine = find_suspended(step, &ambiguous);

	if (ambiguous || (coroutine && may_be_root))
		return decide_stack_switch(step);
	if (may_be_root)
		return pop_to(step, root_call, SEGMENT_CONTEXT);
	if (coroutine)
		return enter_coroutine(step, coroutine);

	size_t own_call = real_activation_below(step, step->depth);
	if (returns_to_target(step, own_call))
		return pop_to(step, own_call, SEGMENT_RETURN);

	size_t depth = find_running_target(step);
	if (depth)
		return pop_to(step, depth, SEGMENT_CONTEXT);
	return step->to->flags & RUN_STARTS_FUNCTION ? enter_coroutine(step, NULL)
						     : decide_stack_switch(step);
}

struct decision decide_context_switch(struct step *step)
{
	if (step->resolver->has_switched_stack)
		return decide_stack_switch(step);

	struct decision decision = decide_context_target(step);
	size_t root = root_depth(step);

	decision.suspends = step->from->role == ROLE_SWAP_CONTEXT && root < step->depth &&
			    step->depth - decision.popped <= root && !decision.switches_stack;
	return decision;
}

struct decision decide_stack_switch(const struct step *step)
{
	const struct resolver *resolver = step->resolver;
	bool is_new = step->to->flags & RUN_STARTS_FUNCTION;
	int64_t level = resolver_resumed_level(resolver, step->to->start);
	struct decision decision = and_push(
		pop_to(step, 1, SEGMENT_CONTEXT),
		is_new ? ACTIVATION_CONTEXT : ACTIVATION_AMBIGUOUS_CONTEXT, resolver->origin);

	decision.level_change = (int32_t)(level - resolver->level);
	decision.switches_stack = true;
	return decision;
}

/* The role of the function that has called gogo(), which may have a wrapper. */
static enum run_role role_of_resumer(const struct step *step)
{
	for (size_t depth = step->depth - 1; depth > 0; depth--) {
		const struct activation *activation = &step->stack[depth];

		if (activation->kind != ACTIVATION_CALL && activation->kind != ACTIVATION_TAIL_CALL)
			break;
		if (step->summaries[activation->id].role != ROLE_GO_RESUME)
			return step->summaries[activation->id].role;
	}
	return ROLE_NONE;
}

struct decision decide_goroutine_switch(struct step *step)
{
	size_t depth = NOT_ON_STACK;

	if (role_of_resumer(step) == ROLE_GO_KEEPS_GOROUTINE)
		depth = find_invocation(step);
	return depth ? pop_to(step, depth, SEGMENT_UNWIND) : decide_stack_switch(step);
}

bool is_resumed_base(const struct step *step, size_t depth)
{
	return step->resolver->has_switched_stack && depth == 1 &&
	       step->stack[depth].kind == ACTIVATION_AMBIGUOUS_CONTEXT;
}

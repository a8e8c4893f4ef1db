/* The resolver's heuristics. They may improve freely: their results are stored, not redone. */
#include "replay/history/calls/decide_private.h"

enum {
	/* Any search may go this deep. Deeper ones share a budget, to keep the time linear. */
	FREE_SEARCH_DEPTH = 256,
	SEARCH_CREDIT_PER_INSN = 2,
};

typedef bool activation_test(const struct step *step, size_t depth);

static struct step step_to(const struct resolver *resolver, run_id id, uint64_t number)
{
	const struct run_summary *summaries = resolver->runs->summaries.items;
	uint64_t earned = number * SEARCH_CREDIT_PER_INSN;
	uint64_t reach = FREE_SEARCH_DEPTH + earned - MIN(earned, resolver->wasted);
	size_t depth = resolver->stack.count;

	return (struct step){
		.resolver = resolver,
		.summaries = summaries,
		.stack = resolver->stack.items,
		.depth = depth,
		.from = &summaries[resolver->origin],
		.to = &summaries[id],
		.search_floor = depth > reach ? depth - reach : 1,
	};
}

static enum mark_kind mark_kind_of(const struct step *step, run_id id)
{
	return step->resolver->runs->details.items[id].mark_kind;
}

static size_t search(struct step *step, activation_test *test)
{
	for (size_t depth = step->depth - 1; depth >= step->search_floor; depth--) {
		step->searched++;
		if (test(step, depth))
			return depth;
	}
	return NOT_ON_STACK;
}

static bool interrupted_target(const struct step *step, size_t depth)
{
	const struct activation *activation = &step->stack[depth];

	return activation->kind == ACTIVATION_INTERRUPT &&
	       step->summaries[activation->id].start == step->to->start;
}

static bool is_debugger_call(const struct step *step, size_t depth)
{
	const struct activation *activation = &step->stack[depth];

	return activation->kind == ACTIVATION_INTERRUPT &&
	       mark_kind_of(step, activation->id) == MARK_JUMP;
}

static bool is_debugger_call_from_target(const struct step *step, size_t depth)
{
	return is_debugger_call(step, depth) && interrupted_target(step, depth);
}

static bool is_handler(const struct step *step, size_t depth)
{
	return step->stack[depth].kind == ACTIVATION_INTERRUPT && !is_debugger_call(step, depth);
}

static bool is_in_target_function(const struct step *step, size_t depth)
{
	const struct activation *activation = &step->stack[depth];

	return (activation->kind == ACTIVATION_CALL || activation->kind == ACTIVATION_INTERRUPT) &&
	       step->summaries[activation->id].function == step->to->function;
}

static bool called_setjmp_in_target_function(const struct step *step, size_t depth)
{
	return step->stack[depth - 1].called_setjmp && is_in_target_function(step, depth);
}

size_t find_invocation(struct step *step)
{
	if (step->to->flags & RUN_STARTS_FUNCTION)
		return NOT_ON_STACK;
	if (hash_map_get(&step->resolver->setjmp_sites, step->to->start)) {
		size_t depth = search(step, called_setjmp_in_target_function);
		if (depth)
			return depth;
	}
	return search(step, is_in_target_function);
}

static struct decision tail_call(const struct step *step, uint8_t entry)
{
	bool full = step->stack[step->depth - 1].tail_calls >= MAX_TAIL_CALLS;

	return and_push(pop_to(step, step->depth - full, entry), ACTIVATION_TAIL_CALL,
			step->resolver->origin);
}

/* To an unseen caller of the invocation above FLOOR, which is the bottom or a gap. */
static struct decision leave_outermost(const struct step *step, size_t floor, uint8_t entry)
{
	struct decision popping = pop_to(step, floor + 1, entry);

	return (struct decision){
		.popped = popping.popped,
		.level_change = popping.level_change - 1,
		.entry = entry,
		.leaves_bottom = floor == 0,
	};
}

static struct decision resume_interrupted(const struct step *step, size_t depth)
{
	uint8_t entry = step->stack[depth].deferred_entry;

	if (entry != SEGMENT_CALL && entry != SEGMENT_TAIL_CALL && entry != SEGMENT_HANDLER)
		entry = SEGMENT_RETURN;
	return pop_to(step, depth, entry);
}

static struct decision by_default_rule(const struct step *step)
{
	switch (default_rule(step->from, step->to)) {
	case RULE_CONTINUE:
		return keep_stack(NO_SEGMENT);
	case RULE_SWITCH:
		return keep_stack(SEGMENT_SWITCH);
	case RULE_CALL:
		return and_push(keep_stack(SEGMENT_CALL), ACTIVATION_CALL, step->resolver->origin);
	case RULE_TAIL_CALL:
		return tail_call(step, SEGMENT_TAIL_CALL);
	case RULE_RETURN:
		break;
	}
	return pop_to(step, real_activation_below(step, step->depth), SEGMENT_RETURN);
}

/* The code that jumps is often a nameless helper of the function that was called. */
static bool is_unwinding(const struct step *step)
{
	const struct activation *caller = &step->stack[real_activation_below(step, step->depth)];

	if (step->to->flags & RUN_STARTS_FUNCTION)
		return false;
	if (step->from->role == ROLE_UNWINDER)
		return true;
	return (step->from->flags & RUN_UNNAMED) && caller->kind == ACTIVATION_CALL &&
	       step->summaries[caller->id].role == ROLE_UNWINDER;
}

/* Everything that this searches is popped, so the time stays linear without a budget. */
static struct decision unwind(struct step *step)
{
	step->search_floor = 1;

	size_t depth = find_invocation(step);
	if (depth)
		return pop_to(step, depth, SEGMENT_UNWIND);
	depth = search(step, is_gap) ?: step->depth > 1 && is_resumed_base(step, 1);
	return leave_outermost(step, depth, SEGMENT_UNWIND);
}

static struct decision decide_return(struct step *step)
{
	size_t real = real_activation_below(step, step->depth);
	enum activation_kind kind = step->stack[real].kind;

	if (step->from->role == ROLE_RETURNS_INTO_CALLEE)
		return tail_call(step, SEGMENT_TAIL_CALL);
	if (returns_to_target(step, real))
		return pop_to(step, real, SEGMENT_RETURN);
	if (interrupted_target(step, real))
		return resume_interrupted(step, real);
	if (is_handler(step, real))
		return pop_to(step, real + 1, SEGMENT_RETURN);
	if (is_unwinding(step))
		return unwind(step);
	if (is_resumed_base(step, real)) {
		struct decision decision = leave_outermost(step, real, SEGMENT_RETURN);

		decision.leaves_resumed = true;
		return decision;
	}

	size_t depth = search(step, returns_to_target);
	if (depth)
		return pop_to(step, depth,
			      kind == ACTIVATION_GAP ? SEGMENT_RETURN : SEGMENT_UNWIND);
	if (kind == ACTIVATION_BOTTOM || kind == ACTIVATION_GAP)
		return leave_outermost(step, real, SEGMENT_RETURN);
	if (kind != ACTIVATION_CALL)
		return pop_to(step, real + 1, SEGMENT_RETURN);

	depth = find_invocation(step);
	if (depth)
		return pop_to(step, depth, depth == real ? SEGMENT_RETURN : SEGMENT_UNWIND);
	/* It acts as a jump. Nesting it keeps the culprit and its callers in the backtrace. */
	return tail_call(step, SEGMENT_STRAY_RETURN);
}

static bool is_in_known_function(const struct step *step)
{
	const struct run_table *runs = step->resolver->runs;
	function_id function = run_table_function(runs, (run_id)(step->to - step->summaries));

	return image_function(runs->image, function).end != 0;
}

static struct decision decide_indirect_jump(struct step *step)
{
	if (step->from->function == step->to->function)
		return by_default_rule(step);
	if (is_unwinding(step))
		return unwind(step);

	size_t depth = is_in_known_function(step) ? find_invocation(step) : NOT_ON_STACK;
	return depth ? pop_to(step, depth, SEGMENT_UNWIND) : by_default_rule(step);
}

/* Where a function's cold part has lost its name, the jump to it was taken for a tail call. */
static struct decision decide_direct_jump(const struct step *step)
{
	const struct activation *top = &step->stack[step->depth - 1];

	/* Go starts a function again once it has found more stack for it. */
	if (step->resolver->has_just_resumed && step->from->function == step->to->function)
		return keep_stack(NO_SEGMENT);
	if (may_leave_moved_part(step->from, step->to) && top->kind == ACTIVATION_TAIL_CALL &&
	    step->summaries[top->id].function == step->to->function)
		return pop_to(step, step->depth - 1, SEGMENT_RETURN);
	return by_default_rule(step);
}

/* Hardware does not mark the end of a handler. */
static struct decision decide_kernel_exit(struct step *step)
{
	size_t depth = NOT_ON_STACK;

	if (step->from->end != step->to->start)
		depth = search(step, interrupted_target);
	return depth ? resume_interrupted(step, depth) : by_default_rule(step);
}

static struct decision decide_after_run(struct step *step)
{
	bool switches =
		step->from->role == ROLE_SWAP_CONTEXT || step->from->role == ROLE_SET_CONTEXT;

	if (step->from->role == ROLE_SWITCHES_STACK ||
	    (step->to->role == ROLE_GO_SCHEDULER && (step->to->flags & RUN_STARTS_FUNCTION)))
		return decide_stack_switch(step);
	if (step->from->role == ROLE_GO_RESUME && step->from->last == INSN_JUMP_INDIRECT)
		return decide_goroutine_switch(step);
	switch (step->from->last) {
	case INSN_RETURN:
		return switches ? decide_context_switch(step) : decide_return(step);
	case INSN_JUMP_INDIRECT:
		return switches ? decide_context_switch(step) : decide_indirect_jump(step);
	case INSN_JUMP:
	case INSN_CONDITIONAL:
		return decide_direct_jump(step);
	case INSN_SYSCALL:
	case INSN_FAR:
		return decide_kernel_exit(step);
	default:
		return by_default_rule(step);
	}
}

/* A debugger calls a function, comes back from one, forces a return, or just jumps. */
static struct decision decide_after_jump(struct step *step)
{
	const struct resolver *resolver = step->resolver;
	const struct run_summary *left = &step->summaries[resolver->jump];

	if (left->start == step->to->start)
		return keep_stack(resolver->pending);

	size_t depth = search(step, is_debugger_call_from_target);
	if (depth)
		return resume_interrupted(step, depth);
	if (step->to->flags & RUN_STARTS_FUNCTION) {
		struct decision call =
			and_push(keep_stack(SEGMENT_CALL), ACTIVATION_INTERRUPT, resolver->jump);
		call.activation.deferred_entry = resolver->pending;
		return call;
	}
	if (left->function == step->to->function)
		return keep_stack(resolver->pending);

	depth = find_invocation(step);
	return depth ? pop_to(step, depth, SEGMENT_UNWIND) : keep_stack(SEGMENT_SWITCH);
}

/* As in GDB, a function that was a caller before the gap goes on at its old level. */
static struct decision decide_after_gap(struct step *step)
{
	const struct resolver *resolver = step->resolver;
	size_t depth = NOT_ON_STACK;

	if (step->summaries[resolver->before_gap].function != step->to->function &&
	    is_in_known_function(step))
		depth = search(step, is_in_target_function);
	if (!depth || (step->to->flags & RUN_STARTS_FUNCTION))
		return keep_stack(SEGMENT_SWITCH);

	/* The match is only a guess, so a backtrace still ends at the gap. */
	struct decision decision = pop_to(step, depth, SEGMENT_SWITCH);
	if (is_gap(step, depth - 1))
		return decision;
	return and_push(decision, ACTIVATION_GAP,
			(uint32_t)(resolver->level + decision.level_change));
}

static struct decision decide_after_mark(struct step *step)
{
	size_t top = step->depth - 1;

	if (step->resolver->pending == SEGMENT_SWITCH && is_gap(step, top))
		return decide_after_gap(step);

	if (step->resolver->interrupted && step->to->role == ROLE_CALLED_BY_HANDLER &&
	    (step->to->flags & RUN_STARTS_FUNCTION) &&
	    step->summaries[step->resolver->interrupted].start != step->to->start)
		return and_push(keep_stack(SEGMENT_CALL), ACTIVATION_CALL,
				step->resolver->interrupted);

	/* An exception whose handler was not traced. */
	if (step->resolver->pending == SEGMENT_HANDLER && interrupted_target(step, top) &&
	    mark_kind_of(step, step->stack[top].id) == MARK_EXCEPTION)
		return pop_to(step, top, step->stack[top].deferred_entry);
	return keep_stack(step->resolver->pending);
}

struct decision resolver_decide_arrival(const struct resolver *resolver, run_id id, uint64_t number)
{
	struct step step = step_to(resolver, id, number);
	struct decision decision;

	if (resolver->origin)
		decision = decide_after_run(&step);
	else if (resolver->jump)
		decision = decide_after_jump(&step);
	else
		decision = decide_after_mark(&step);
	decision.searched = step.searched;
	return decision;
}

static struct decision decide_signal_return(struct step *step)
{
	size_t depth = search(step, is_handler);
	size_t real = real_activation_below(step, step->depth);

	if (depth)
		return resume_interrupted(step, depth);
	if (real == 0 || is_gap(step, real)) {
		struct decision decision = leave_outermost(step, real, SEGMENT_RETURN);
		decision.leaves_bottom = false;
		return decision;
	}
	return keep_stack(SEGMENT_SWITCH);
}

struct decision resolver_decide_mark(const struct resolver *resolver, run_id id, uint64_t number)
{
	struct step step = step_to(resolver, id, number);
	struct decision decision = keep_stack(NO_SEGMENT);

	switch (mark_kind_of(&step, id)) {
	case MARK_GAP:
		decision = keep_stack(SEGMENT_GAP);
		if (!is_gap(&step, step.depth - 1))
			decision = and_push(decision, ACTIVATION_GAP, (uint32_t)resolver->level);
		break;
	case MARK_SIGNAL:
	case MARK_EXCEPTION:
		decision = and_push(keep_stack(SEGMENT_HANDLER), ACTIVATION_INTERRUPT, id);
		decision.activation.deferred_entry = resolver->pending;
		break;
	case MARK_SIGNAL_RETURN:
		decision = decide_signal_return(&step);
		break;
	case MARK_EXEC:
		decision = pop_to(&step, 1, SEGMENT_SWITCH);
		break;
	default:
		break;
	}
	decision.searched = step.searched;
	return decision;
}

bool resolver_is_default(const struct resolver *resolver, run_id from, run_id to,
			 const struct decision *decision)
{
	struct step step = step_to(resolver, to, 0);
	struct decision plain = keep_stack(NO_SEGMENT);

	if (!((step.summaries[from].flags | step.to->flags) & RUN_MARK)) {
		if (step.from->last == INSN_RETURN &&
		    !returns_to_target(&step, real_activation_below(&step, step.depth)))
			return false;
		plain = by_default_rule(&step);
	}
	return decision->popped == plain.popped && decision->entry == plain.entry &&
	       decision->level_change == plain.level_change && decision->pushes == plain.pushes &&
	       decision->activation.kind == plain.activation.kind && !decision->resumed;
}

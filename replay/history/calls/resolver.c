/* Carries out what decide.c has decided. */
#include "replay/history/calls/resolver.h"

#include <assert.h>

enum {
	MAX_SUSPENDED = 1024,
	MAX_SUSPENDED_ACTIVATIONS = 1024, /* Of a deeper coroutine, the innermost are kept. */
};

struct bkt_error *resolver_init(struct resolver *resolver, const struct run_table *runs,
				struct suspended_calls *suspended_calls)
{
	*resolver = (struct resolver){
		.runs = runs,
		.pending = SEGMENT_SWITCH,
		.suspended_calls = suspended_calls,
	};
	return vector_push(&resolver->stack, (struct activation){ .kind = ACTIVATION_BOTTOM });
}

static void forget_program(struct resolver *resolver)
{
	vector_for_each(coroutine, &resolver->suspended)
		vector_deinit(coroutine);
	vector_deinit(&resolver->suspended);
	hash_map_deinit(&resolver->setjmp_sites);
	hash_map_deinit(&resolver->return_levels);
	resolver->has_switched_stack = false;
}

void resolver_reset(struct resolver *resolver)
{
	forget_program(resolver);
	*resolver = (struct resolver){
		.runs = resolver->runs,
		.stack = resolver->stack,
		.suspended_calls = resolver->suspended_calls,
		.pending = SEGMENT_SWITCH,
	};
	resolver->stack.items[0] = (struct activation){ .kind = ACTIVATION_BOTTOM };
	resolver->stack.count = 1;
}

void resolver_deinit(struct resolver *resolver)
{
	forget_program(resolver);
	vector_deinit(&resolver->stack);
}

bool resolver_mark_has_arrival(const struct resolver *resolver, run_id id)
{
	enum mark_kind kind = resolver->runs->details.items[id].mark_kind;

	return kind == MARK_SIGNAL || kind == MARK_EXCEPTION || kind == MARK_JUMP;
}

static struct bkt_error *push_activation(struct resolver *resolver, struct activation activation)
{
	activation = activation_above(vector_last(&resolver->stack), activation);
	return vector_push(&resolver->stack, activation);
}

static struct bkt_error *copy_running_coroutine(const struct resolver *resolver,
						activation_vector *ret)
{
	const activation_vector *stack = &resolver->stack;
	size_t first = stack->count;

	/* Levels are not known across a gap. */
	while (first > resolver->context_depth + 1 &&
	       stack->count - first < MAX_SUSPENDED_ACTIVATIONS &&
	       stack->items[first - 1].kind != ACTIVATION_GAP)
		first--;
	return vector_append(ret, stack->items + first, stack->count - first);
}

static void remove_suspended(struct resolver *resolver, size_t index)
{
	vector_deinit(&resolver->suspended.items[index]);
	vector_remove(&resolver->suspended, index, 1);
}

static struct bkt_error *change_stack(struct resolver *resolver, const struct decision *decision)
{
	assert(decision->popped < resolver->stack.count); /* The bottom is never popped. */
	resolver->stack.count -= decision->popped;
	resolver->level += decision->level_change;
	resolver->wasted += decision->searched - MIN(decision->searched, decision->popped);
	if (decision->leaves_bottom)
		resolver->stack.items[0].called_setjmp = false;
	if (!decision->pushes)
		return NULL;

	if (decision->activation.kind >= ACTIVATION_CONTEXT)
		resolver->context_depth = resolver->stack.count;
	TRY(push_activation(resolver, decision->activation));
	for (size_t i = 0; i < decision_resumed_count(decision); i++)
		TRY(push_activation(resolver, decision->resumed->items[i]));
	if (decision->resumed)
		remove_suspended(resolver, decision->resumed - resolver->suspended.items);
	return NULL;
}

/* Levels are stored with this added, as a hash map holds no 0. */
#define LEVEL_BIAS ((uint64_t)1 << 62)

int64_t resolver_resumed_level(const struct resolver *resolver, uint32_t site)
{
	uint64_t stored = hash_map_get(&resolver->return_levels, site);

	if (stored)
		return (int64_t)(stored - LEVEL_BIAS);
	return resolver->has_switched_stack ? resolver->coroutine_level : resolver->level;
}

static struct bkt_error *note_call(const struct resolver *resolver, function_id callee, run_id id)
{
	const struct run_summary *summary = &resolver->runs->summaries.items[id];
	const struct run_detail *detail = &resolver->runs->details.items[id];
	struct suspended_call call = { callee, CALLER_KNOWN, summary->function, detail->mapping,
				       detail->address + run_summary_size(summary) };

	return suspended_calls_add(resolver->suspended_calls, call);
}

static struct bkt_error *note_no_call(const struct resolver *resolver, function_id callee,
				      enum caller_kind kind)
{
	return suspended_calls_add(resolver->suspended_calls,
				   (struct suspended_call){ callee, kind });
}

/* Notes the calls of the stack that is being left. */
static struct bkt_error *note_suspension(struct resolver *resolver)
{
	const struct run_summary *summaries = resolver->runs->summaries.items;
	const struct activation *top = vector_last(&resolver->stack);
	function_id callee = summaries[resolver->origin].function;
	int64_t level = resolver->level;

	for (;; top--) {
		bool was_tail_called = top->tail_calls;

		level -= top->tail_calls + 1;
		top -= top->tail_calls;
		if (top->kind == ACTIVATION_AMBIGUOUS_CONTEXT && !was_tail_called)
			return NULL;
		if (top->kind == ACTIVATION_CONTEXT)
			return note_no_call(resolver, callee, CALLER_NONE);
		if (top->kind != ACTIVATION_CALL && top->kind != ACTIVATION_INTERRUPT)
			return note_no_call(resolver, callee, CALLER_UNKNOWN);

		const struct run_summary *caller = &summaries[top->id];
		TRY(top->kind == ACTIVATION_CALL ? note_call(resolver, callee, top->id)
						 : note_no_call(resolver, callee, CALLER_UNKNOWN));
		if (!hash_map_get(&resolver->return_levels, caller->end))
			TRY(hash_map_put(&resolver->return_levels, caller->end,
					 level + LEVEL_BIAS));
		callee = caller->function;
	}
}

static struct bkt_error *note_switch(struct resolver *resolver, run_id id,
				     const struct decision *decision)
{
	if (decision->leaves_resumed)
		suspended_calls_check(resolver->suspended_calls,
				      run_table_function(resolver->runs, resolver->origin),
				      resolver->runs->details.items[id].address);
	if (decision->entry != SEGMENT_CONTEXT)
		return NULL;
	if (decision->switches_stack && !resolver->has_switched_stack) {
		resolver->coroutine_level = resolver->level;
		resolver->has_switched_stack = true;
	}
	return note_suspension(resolver);
}

static struct bkt_error *apply(struct resolver *resolver, const struct decision *decision)
{
	AUTO_VECTOR activation_vector left = { 0 };

	if (decision->suspends)
		TRY(copy_running_coroutine(resolver, &left));
	TRY(change_stack(resolver, decision));
	if (!left.count)
		return NULL;

	if (resolver->suspended.count == MAX_SUSPENDED)
		remove_suspended(resolver, 0);
	TRY(vector_push(&resolver->suspended, left));
	left.items = NULL;
	return NULL;
}

static struct bkt_error *note_setjmp(struct resolver *resolver)
{
	struct activation *top = vector_last(&resolver->stack);
	struct activation *call = top - top->tail_calls;

	if (call->kind != ACTIVATION_CALL)
		return NULL;
	call[-1].called_setjmp = true;
	return hash_map_put(&resolver->setjmp_sites, resolver->runs->summaries.items[call->id].end,
			    true);
}

struct bkt_error *resolver_apply_arrival(struct resolver *resolver, run_id id,
					 const struct decision *decision)
{
	const struct run_summary *from = &resolver->runs->summaries.items[resolver->origin];
	const struct run_summary *to = &resolver->runs->summaries.items[id];
	uint8_t flags = to->flags;

	if (from->last != INSN_PLAIN)
		resolver->has_just_resumed =
			from->role == ROLE_GO_RESUME && from->last == INSN_JUMP_INDIRECT;
	resolver->interrupted = 0;
	TRY(note_switch(resolver, id, decision));
	TRY(apply(resolver, decision));
	resolver->jump = 0;
	resolver->origin = flags & RUN_MARK ? 0 : id;
	resolver->pending = flags & RUN_MARK ? decision->entry : NO_SEGMENT;
	if ((flags & (RUN_WATCH_ENTRY | RUN_MARK)) == RUN_WATCH_ENTRY && to->role == ROLE_SETJMP)
		return note_setjmp(resolver);
	return NULL;
}

struct bkt_error *resolver_apply_mark(struct resolver *resolver, run_id id,
				      const struct decision *decision)
{
	enum mark_kind kind = resolver->runs->details.items[id].mark_kind;

	if (kind == MARK_SIGNAL_RETURN && decision->popped) {
		const struct activation *handler =
			vector_last(&resolver->stack) + 1 - decision->popped;

		resolver->interrupted = handler->kind == ACTIVATION_INTERRUPT ? handler->id : 0;
	}
	resolver->suspended_calls->is_incomplete |= kind == MARK_GAP;
	if (kind == MARK_EXEC && resolver->suspended_calls->is_incomplete)
		suspended_calls_deinit(resolver->suspended_calls);
	TRY(apply(resolver, decision));
	if (kind == MARK_EXEC)
		forget_program(resolver);
	if (kind == MARK_GAP && resolver->origin)
		resolver->before_gap = resolver->origin;
	if (kind == MARK_JUMP)
		resolver->jump = id;
	if (decision->entry != NO_SEGMENT) {
		resolver->origin = 0;
		resolver->jump = 0;
		resolver->pending = kind == MARK_GAP ? SEGMENT_SWITCH : decision->entry;
	}
	return NULL;
}

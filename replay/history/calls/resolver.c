/* Carries out what decide.c has decided. */
#include "replay/history/calls/resolver.h"

#include <assert.h>

enum {
	MAX_SUSPENDED = 1024,
	MAX_SUSPENDED_ACTIVATIONS = 1024, /* Of a deeper coroutine, the innermost are kept. */
};

struct bkt_error *resolver_init(struct resolver *resolver, const struct run_table *runs)
{
	*resolver = (struct resolver){ .runs = runs, .pending = SEGMENT_SWITCH };
	return vector_push(&resolver->stack, (struct activation){ .kind = ACTIVATION_BOTTOM });
}

static void forget_program(struct resolver *resolver)
{
	vector_for_each(coroutine, &resolver->suspended)
		vector_deinit(coroutine);
	vector_deinit(&resolver->suspended);
	hash_map_deinit(&resolver->setjmp_sites);
}

void resolver_reset(struct resolver *resolver)
{
	forget_program(resolver);
	*resolver = (struct resolver){
		.runs = resolver->runs,
		.stack = resolver->stack,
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
	uint8_t flags = resolver->runs->summaries.items[id].flags;

	TRY(apply(resolver, decision));
	resolver->jump = 0;
	resolver->origin = flags & RUN_MARK ? 0 : id;
	resolver->pending = flags & RUN_MARK ? decision->entry : NO_SEGMENT;
	if ((flags & RUN_WATCH_ENTRY) && !(flags & RUN_MARK))
		return note_setjmp(resolver);
	return NULL;
}

struct bkt_error *resolver_apply_mark(struct resolver *resolver, run_id id,
				      const struct decision *decision)
{
	enum mark_kind kind = resolver->runs->details.items[id].mark_kind;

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

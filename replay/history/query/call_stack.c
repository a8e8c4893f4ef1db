/* Backtraces from the call history. */
#include "replay/history/query/cursor_private.h"

enum {
	/* How many chunks are expanded to see where a resumed stack returns to. */
	MOST_CHUNKS_AHEAD = 256
};

/* Walks down the stack at one position. */
struct stack_walk {
	struct history *history;
	size_t chunk;
	struct view *view; /* NULL once the walk has gone on to the base stack. */
	activation_ref ref;
	int64_t level; /* Of the function above REF. */
};

/* *RET is NULL if the activation was lost with a damaged chunk. */
static struct bkt_error *current_activation(struct stack_walk *walk, const struct activation **ret)
{
	struct history *history = walk->history;

	*ret = NULL;
	if (walk->view && !view_activation(walk->view, walk->ref)) {
		walk->view = NULL;
		while (!walk->view && walk->chunk > 0) {
			const struct chunk_header *header = history_header(history, --walk->chunk);
			if (header->ids && header->kept_from <= walk->ref)
				TRY(history_view(history, walk->chunk, &walk->view));
		}
		if (walk->view && (walk->view->damaged || walk->ref >= walk->view->header.depth))
			return NULL;
	}
	if (walk->view)
		*ret = view_activation(walk->view, walk->ref);
	else if (walk->ref < history->base.count)
		*ret = &history->base.items[walk->ref];
	return NULL;
}

static struct frame frame_at_start(const struct run_table *runs, run_id id, enum frame_kind kind)
{
	const struct run_detail *detail = &runs->details.items[id];

	return (struct frame){
		.kind = kind,
		.address = detail->address,
		.mapping = detail->mapping,
		.function = run_table_function(runs, id),
	};
}

static struct frame frame_of_activation(const struct run_table *runs,
					const struct activation *activation)
{
	struct frame frame = frame_at_start(runs, activation->id, FRAME_CALL);
	const struct run_detail *detail = &runs->details.items[activation->id];

	frame.address += run_summary_size(&runs->summaries.items[activation->id]);
	if (activation->kind == ACTIVATION_INTERRUPT) {
		frame.kind = FRAME_INTERRUPTED;
		frame.signal = detail->mark_kind == MARK_SIGNAL ? detail->value : 0;
	} else if (activation->kind != ACTIVATION_CALL) {
		frame.kind = FRAME_TAIL_CALL;
	}
	return frame;
}

static struct bkt_error *add_frame(struct call_stack *stack, size_t max_frames, struct frame frame)
{
	if (stack->frames.count < max_frames)
		return vector_push(&stack->frames, frame);
	stack->end = STACK_END_LIMIT;
	return NULL;
}

static size_t first_late_caller_after(const struct history *history, uint64_t number)
{
	return vector_partition(caller, &history->late_callers, caller->number <= number);
}

static struct bkt_error *add_late_callers(struct cursor cursor, size_t max_frames,
					  struct call_stack *stack)
{
	struct history *history = cursor.history;
	const struct run_table *runs = history->store->runs;
	size_t returned_to = first_late_caller_after(history, NEVER_RETURNED_TO - 1);

	for (size_t i = first_late_caller_after(history, cursor.number); i < returned_to; i++) {
		run_id id = history->late_callers.items[i].id;
		if (!id || stack->end == STACK_END_LIMIT)
			return NULL;
		TRY(add_frame(stack, max_frames, frame_at_start(runs, id, FRAME_CALL)));
	}
	TRY(history_resolve_end(history));
	if (history->next_is_late_caller && cursor.number < history_end(history))
		TRY(add_frame(stack, max_frames, frame_at_start(runs, history->next, FRAME_CALL)));
	for (size_t i = returned_to; i < history->late_callers.count; i++) {
		run_id id = history->late_callers.items[i].id;
		if (!id)
			break;

		struct frame frame = frame_at_start(runs, id, FRAME_CALL);
		frame.is_inherited = true;
		TRY(add_frame(stack, max_frames, frame));
	}
	return NULL;
}

static bool leaves_stack(const struct view_segment *segment, int64_t level, int64_t base_level)
{
	return segment->entry == SEGMENT_CONTEXT || segment->entry == SEGMENT_GAP ||
	       !segment->top || (level < base_level && segment->entry != SEGMENT_RETURN);
}

/* Adds the callers to which the function at BASE_LEVEL returns, until the next switch. */
static struct bkt_error *add_callers_returned_to(struct cursor cursor, int64_t base_level,
						 size_t max_frames, struct call_stack *stack)
{
	struct history *history = cursor.history;
	struct view *view;
	size_t chunk;

	TRY(cursor_locate(cursor, &chunk, &view));

	size_t last = MIN(chunk + MOST_CHUNKS_AHEAD, history_end_index(history));
	uint32_t item = view_find_segment(view, cursor.number) + 1;
	while (!view->damaged) {
		for (; item < view->segments.count && stack->end != STACK_END_LIMIT; item++) {
			const struct view_segment *segment = &view->segments.items[item];
			int64_t level = view->header.level + segment->level;

			if (leaves_stack(segment, level, base_level))
				return NULL;
			if (level >= base_level)
				continue;
			base_level = level;
			TRY(add_frame(stack, max_frames,
				      frame_at_start(history->store->runs,
						     view->content.ids[segment->index],
						     FRAME_CALL)));
		}
		if (chunk == last || stack->end == STACK_END_LIMIT)
			break;
		TRY(history_view(history, ++chunk, &view));
		item = 1;
	}
	return NULL;
}

/* The stack was resumed with the function at BASE_LEVEL on top. */
static struct bkt_error *add_resumed_callers(struct cursor cursor, int64_t base_level,
					     size_t max_frames, struct call_stack *stack)
{
	const struct suspended_calls *calls = &cursor.history->store->suspended_calls;

	stack->end = STACK_END_AMBIGUOUS;
	TRY(add_callers_returned_to(cursor, base_level, max_frames, stack));
	/* Only a damaged file has a cycle. */
	for (size_t left = calls->list.count; left && stack->end != STACK_END_LIMIT; left--) {
		struct suspended_call call =
			suspended_calls_find(calls, vector_last(&stack->frames)->function);

		if (call.kind == CALLER_NONE)
			stack->end = STACK_END_OUTERMOST;
		if (call.kind != CALLER_KNOWN)
			break;
		TRY(add_frame(stack, max_frames,
			      (struct frame){ FRAME_CALL, call.return_address, call.mapping,
					      call.caller }));
	}
	return NULL;
}

static struct bkt_error *add_callers(struct cursor cursor, struct stack_walk *walk,
				     size_t max_frames, struct call_stack *stack)
{
	while (stack->end != STACK_END_LIMIT) {
		const struct activation *activation;

		if (walk->ref == 0)
			return add_late_callers(cursor, max_frames, stack);
		TRY(current_activation(walk, &activation));
		if (!activation || activation->kind == ACTIVATION_GAP) {
			stack->end = STACK_END_GAP;
			break;
		}
		/* A coroutine is nested under whatever resumed it, but was not called by it. */
		if (activation->kind == ACTIVATION_AMBIGUOUS_CONTEXT)
			return add_resumed_callers(cursor, walk->level, max_frames, stack);
		if (activation->kind == ACTIVATION_CONTEXT) {
			stack->end = STACK_END_OUTERMOST;
			break;
		}
		walk->level--;
		TRY(add_frame(stack, max_frames,
			      frame_of_activation(walk->history->store->runs, activation)));
		walk->ref =
			walk->view ? view_activation_below(walk->view, walk->ref) : walk->ref - 1;
	}
	return NULL;
}

struct bkt_error *cursor_call_stack(struct cursor cursor, size_t max_frames, struct call_stack *ret)
{
	struct stack_walk walk = { .history = cursor.history };
	struct entry entry;

	ret->frames.count = 0;
	ret->end = STACK_END_HISTORY;
	TRY(cursor_read(cursor, &entry));
	TRY(add_frame(ret, max_frames,
		      (struct frame){ .kind = FRAME_CURRENT,
				      .address = entry.address,
				      .mapping = entry.mapping,
				      .function = entry.function }));
	TRY(cursor_locate(cursor, &walk.chunk, &walk.view));
	if (walk.view->damaged) {
		ret->end = STACK_END_GAP;
		return NULL;
	}
	walk.level = entry.level;
	walk.ref = walk.view->segments.items[view_find_segment(walk.view, cursor.number)].top;
	return add_callers(cursor, &walk, max_frames, ret);
}

#include "replay/history/query/invocations.h"

#include "replay/history/query/walk.h"

enum {
	/* Of a backtrace. Callers further out are entered once the history returns to them. */
	MAX_CALLERS = 4096
};

struct nesting {
	struct history *history;
	const struct invocation_visitor *visitor;
	u32_vector functions; /* Outermost first, one for each level. */
	int64_t level;        /* Of the last of them. */
	uint64_t end;
	struct call_stack stack;
};

static void nesting_deinit(struct nesting *nesting)
{
	vector_deinit(&nesting->functions);
	vector_deinit(&nesting->stack.frames);
}

static struct bkt_error *enter(struct nesting *nesting, uint64_t number, function_id function)
{
	nesting->level++;
	TRY(vector_push(&nesting->functions, function));
	return nesting->visitor->enter(nesting->visitor->context, number, function);
}

/* Leaves the invocations at LEVEL and deeper. */
static struct bkt_error *leave_from(struct nesting *nesting, uint64_t number, int64_t level)
{
	for (; nesting->functions.count && nesting->level >= level; nesting->level--) {
		nesting->functions.count--;
		TRY(nesting->visitor->leave(nesting->visitor->context, number));
	}
	return NULL;
}

/* For where levels alone do not tell who the callers are. */
static struct bkt_error *follow_backtrace(struct nesting *nesting, const struct segment *segment)
{
	struct cursor cursor = { nesting->history, segment->first };

	TRY(cursor_call_stack(cursor, MAX_CALLERS, &nesting->stack));

	const struct frame *frames = nesting->stack.frames.items;
	size_t count = nesting->stack.frames.count;
	int64_t outside = segment->level - (int64_t)count;
	size_t kept = 0;

	if (nesting->level - (int64_t)nesting->functions.count == outside) {
		while (kept < MIN(nesting->functions.count, count - 1) &&
		       nesting->functions.items[kept] == frames[count - 1 - kept].function)
			kept++;
	}
	TRY(leave_from(nesting, segment->first, kept ? outside + (int64_t)kept + 1 : INT64_MIN));
	nesting->level = outside + (int64_t)kept;
	for (size_t i = count - kept; i-- > 0;)
		TRY(enter(nesting, segment->first, frames[i].function));
	return NULL;
}

static struct bkt_error *nest(struct nesting *nesting, const struct segment *segment)
{
	if (segment->entry == SEGMENT_CONTEXT)
		return follow_backtrace(nesting, segment);

	TRY(leave_from(nesting, segment->first, segment->level + !segment_is_call(segment)));
	if (nesting->functions.count && nesting->level == segment->level) {
		if (*vector_last(&nesting->functions) == segment->function)
			return NULL;
		TRY(leave_from(nesting, segment->first, segment->level));
	}
	if (nesting->functions.count && nesting->level + 1 == segment->level)
		return enter(nesting, segment->first, segment->function);
	return follow_backtrace(nesting, segment);
}

static struct bkt_error *take_mark(void *context, uint64_t number, const struct mark *mark)
{
	const struct invocation_visitor *visitor = ((struct nesting *)context)->visitor;

	return visitor->mark ? visitor->mark(visitor->context, number, mark) : NULL;
}

static struct bkt_error *take_segment(void *context, const struct segment *segment)
{
	struct nesting *nesting = context;
	const struct invocation_visitor *visitor = nesting->visitor;

	nesting->end = segment->last + 1;
	if (segment->entry == SEGMENT_GAP) {
		TRY(leave_from(nesting, segment->first, INT64_MIN));
		return take_mark(nesting, segment->first, &segment->mark);
	}
	TRY(nest(nesting, segment));
	return visitor->run ? visitor->run(visitor->context, nesting->end - segment->first) : NULL;
}

struct bkt_error *history_walk_invocations(struct history *history, uint64_t first, uint64_t last,
					   const struct invocation_visitor *visitor,
					   const struct observer *observer)
{
	CLEANUP(nesting_deinit) struct nesting nesting = { .history = history, .visitor = visitor };
	struct segment_visitor segments = { take_segment, visitor->mark ? take_mark : NULL,
					    &nesting };

	TRY(history_walk(history, first, last, &segments, observer));
	return leave_from(&nesting, nesting.end, INT64_MIN);
}

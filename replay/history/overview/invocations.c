#include "replay/history/overview/invocations.h"

#include "replay/history/query/cursor_private.h"
#include "replay/history/query/walk.h"
#include "replay/image/readable/system_code.h"

enum {
	/* Of a backtrace. Callers further out are entered once the history returns to them. */
	MAX_CALLERS = 4096
};

/* An invocation of a real function. */
struct real_frame {
	function_id function;
	scope_id scope; /* The innermost that has been entered in it. */
	uint32_t depth; /* How many scopes have been entered in its callers. */
	bool is_tail_call;
	bool is_binding; /* It does the work of lazy binding, which is skipped. */
};

struct nesting {
	struct history *history;
	struct scopes *scopes;
	const struct invocation_visitor *visitor;
	const struct observer *observer;
	uint32_t max_depth;
	bool hides_binding;

	VECTOR(struct real_frame) frames; /* Outermost first, one for each level. */
	int64_t level;                    /* Of the last of them. */
	uint32_t depth;                   /* How many scopes have been entered. */
	uint64_t end;
	struct call_stack stack;
	struct chunk_buffer buffer;

	/* Chunks from END up to here have been passed unread, in one invocation. 0 if none have. */
	uint64_t passed_end;
	int64_t passed_level;
};

static void nesting_deinit(struct nesting *nesting)
{
	vector_deinit(&nesting->frames);
	vector_deinit(&nesting->stack.frames);
	chunk_buffer_deinit(&nesting->buffer);
}

const char *invocation_remark(const struct scopes *scopes, scope_id scope, bool is_tail_call)
{
	if (scope_info(scopes, scope)->inline_depth)
		return " [inlined]";
	return is_tail_call ? " [tail call]" : "";
}

static struct bkt_error *leave_scope(struct nesting *nesting, uint64_t number)
{
	struct real_frame *frame = vector_last(&nesting->frames);

	frame->scope = scope_info(nesting->scopes, frame->scope)->parent;
	if (nesting->depth-- > nesting->max_depth)
		return NULL;
	return nesting->visitor->leave(nesting->visitor->context, number);
}

static scope_id scope_at_depth(const struct scopes *scopes, scope_id scope, uint32_t depth)
{
	while (scope_info(scopes, scope)->depth > depth)
		scope = scope_info(scopes, scope)->parent;
	return scope;
}

/* Leaves and enters scopes of the innermost frame until it is in that of GOAL. */
static struct bkt_error *move_to(struct nesting *nesting, uint64_t number, struct invocation goal)
{
	const struct scopes *scopes = nesting->scopes;
	struct real_frame *frame = vector_last(&nesting->frames);

	if (frame->is_binding)
		return NULL;
	while (frame->scope != scope_at_depth(scopes, goal.scope, nesting->depth - frame->depth))
		TRY(leave_scope(nesting, number));
	while (frame->scope != goal.scope) {
		struct invocation next = goal;

		nesting->depth++;
		frame->scope = scope_at_depth(scopes, goal.scope, nesting->depth - frame->depth);
		next.scope = frame->scope;
		next.level = nesting->level;
		next.is_tail_call = frame->is_tail_call && scopes->view.shows_inlined;
		goal.handles = NULL;
		if (nesting->depth <= nesting->max_depth)
			TRY(nesting->visitor->enter(nesting->visitor->context, number, &next));
	}
	return NULL;
}

/* A jump out of hidden code is no tail call by the function that is shown above it. */
static struct bkt_error *push_frame(struct nesting *nesting, function_id function, bool by_jump)
{
	struct real_frame frame = { function, .depth = nesting->depth };

	if (nesting->frames.count) {
		const struct real_frame *caller = vector_last(&nesting->frames);

		frame.is_tail_call = by_jump && (caller->scope || caller->is_tail_call);
		frame.is_binding = caller->is_binding ||
				   (nesting->hides_binding && !by_jump &&
				    image_is_lazy_binder(nesting->scopes->image, caller->function));
	}
	nesting->level++;
	return vector_push(&nesting->frames, frame);
}

/* Leaves the invocations at LEVEL and deeper. */
static struct bkt_error *leave_from(struct nesting *nesting, uint64_t number, int64_t level)
{
	for (; nesting->frames.count && nesting->level >= level; nesting->level--) {
		while (vector_last(&nesting->frames)->scope)
			TRY(leave_scope(nesting, number));
		nesting->frames.count--;
	}
	return NULL;
}

static struct bkt_error *resume_frame(struct nesting *nesting, uint64_t number, size_t index)
{
	const struct call_stack *stack = &nesting->stack;
	const struct frame *frame = &stack->frames.items[index];
	bool by_jump = index + 1 < stack->frames.count && frame[1].kind == FRAME_TAIL_CALL;
	struct invocation invocation = { .is_resumed = true };

	TRY(push_frame(nesting, frame->function, by_jump));
	if (index == 0)
		return NULL;
	TRY(scope_at_address(nesting->scopes, frame->function,
			     frame->address - frame_follows_call(frame), &invocation.scope));
	return move_to(nesting, number, invocation);
}

/* For where levels alone do not tell who the callers are. With MAY_GO_ON, no call need begin. */
static struct bkt_error *follow_backtrace(struct nesting *nesting, const struct segment *segment,
					  bool may_go_on)
{
	struct cursor cursor = { nesting->history, segment->first };

	TRY(cursor_call_stack(cursor, nesting->visitor->wants_all_callers ? SIZE_MAX : MAX_CALLERS,
			      &nesting->stack));

	const struct frame *frames = nesting->stack.frames.items;
	size_t count = nesting->stack.frames.count;
	int64_t outside = segment->level - (int64_t)count;
	size_t kept = 0;

	if (nesting->level - (int64_t)nesting->frames.count == outside) {
		while (kept < MIN(nesting->frames.count, count - !may_go_on) &&
		       nesting->frames.items[kept].function == frames[count - 1 - kept].function)
			kept++;
	}
	TRY(leave_from(nesting, segment->first, kept ? outside + (int64_t)kept + 1 : INT64_MIN));
	nesting->level = outside + (int64_t)kept;
	for (size_t i = count - kept; i-- > 0;)
		TRY(resume_frame(nesting, segment->first, i));
	return NULL;
}

/* Makes the innermost frame that of SEGMENT. */
static struct bkt_error *nest(struct nesting *nesting, const struct segment *segment)
{
	if (segment->entry == SEGMENT_CONTEXT)
		return follow_backtrace(nesting, segment, false);

	TRY(leave_from(nesting, segment->first, segment->level + !segment_is_call(segment)));
	if (nesting->frames.count && nesting->level == segment->level) {
		if (vector_last(&nesting->frames)->function == segment->function)
			return NULL;
		TRY(leave_from(nesting, segment->first, segment->level));
	}
	if (nesting->frames.count && nesting->level + 1 == segment->level)
		return push_frame(nesting, segment->function, segment->entry == SEGMENT_TAIL_CALL);
	return follow_backtrace(nesting, segment, false);
}

/* The next COUNT instructions. */
static struct bkt_error *report_run(struct nesting *nesting, uint64_t count, bool is_own)
{
	const struct invocation_visitor *visitor = nesting->visitor;

	nesting->end += count;
	return visitor->run && count ? visitor->run(visitor->context, count, is_own) : NULL;
}

static struct bkt_error *run_in(struct nesting *nesting, struct invocation invocation,
				uint64_t count)
{
	const struct real_frame *frame = vector_last(&nesting->frames);

	if (frame->scope != invocation.scope)
		TRY(move_to(nesting, nesting->end, invocation));
	return report_run(nesting, count, frame->scope && nesting->depth <= nesting->max_depth);
}

/* Goes through the run at END, but not past number LAST. */
static struct bkt_error *run_pieces(struct nesting *nesting, uint64_t last,
				    struct invocation *invocation)
{
	struct view *view = NULL;
	size_t chunk = 0;
	uint32_t next = 0;

	TRY(cursor_locate((struct cursor){ nesting->history, nesting->end }, &chunk, &view));
	if (view->damaged)
		return report_run(nesting, last + 1 - nesting->end, false);

	uint32_t index = view_find_id(view, nesting->end);
	uint64_t piece_end = view->header.first + view->offsets.items[index];
	uint64_t end = MIN(last + 1, view->header.first + view->offsets.items[index + 1]);

	if (run_table_is_mark(nesting->scopes->runs, view->content.ids[index]))
		return report_run(nesting, 1, false);
	TRY(scopes_of_run(nesting->scopes, view->content.ids[index], &next));
	while (nesting->end < end) {
		struct scope_piece piece = nesting->scopes->pieces.items[next++];

		piece_end += piece.count;
		if (piece_end <= nesting->end)
			continue;
		invocation->scope = piece.scope;
		TRY(run_in(nesting, *invocation, MIN(piece_end, end) - nesting->end));
		*invocation = (struct invocation){ 0 };
	}
	return NULL;
}

/* Reports the chunks that were passed. */
static struct bkt_error *catch_up(struct nesting *nesting)
{
	struct cursor last_own = { nesting->history, nesting->passed_end };
	bool found = false;

	if (!nesting->passed_end)
		return NULL;
	if (nesting->depth)
		TRY(cursor_find_level(&last_own, BACKWARD, nesting->end, nesting->passed_level,
				      nesting->observer, &found));
	if (found)
		TRY(report_run(nesting, last_own.number + 1 - nesting->end, true));
	TRY(report_run(nesting, nesting->passed_end - nesting->end, false));
	nesting->passed_end = 0;
	return NULL;
}

static struct bkt_error *take_mark(void *context, uint64_t number, const struct mark *mark)
{
	const struct invocation_visitor *visitor = ((struct nesting *)context)->visitor;

	return visitor->mark ? visitor->mark(visitor->context, number, mark) : NULL;
}

static struct bkt_error *take_segment(void *context, const struct segment *segment)
{
	struct nesting *nesting = context;
	bool has_passed = nesting->passed_end;
	struct invocation invocation = {
		.is_resumed = !nesting->frames.count && !segment_is_call(segment),
		.handles = segment->entry == SEGMENT_HANDLER ? &segment->mark : NULL,
	};

	TRY(catch_up(nesting));
	if (segment->entry == SEGMENT_GAP) {
		nesting->end = segment->last + 1;
		TRY(leave_from(nesting, segment->first, INT64_MIN));
		return take_mark(nesting, segment->first, &segment->mark);
	}
	nesting->end = segment->first;
	TRY(has_passed ? follow_backtrace(nesting, segment, !segment_is_call(segment))
		       : nest(nesting, segment));
	if (!nesting->scopes->view.shows_inlined) {
		TRY(scope_of_function(nesting->scopes, vector_last(&nesting->frames)->function,
				      &invocation.scope));
		return run_in(nesting, invocation, segment->last + 1 - segment->first);
	}
	while (nesting->end <= segment->last)
		TRY(run_pieces(nesting, segment->last, &invocation));
	return NULL;
}

/* Whether run ID leaves the view as it is: in SCOPE, or in hidden code that this calls. */
static struct bkt_error *stays_in(struct nesting *nesting, run_id id, scope_id scope, bool *ret)
{
	const struct run_summary *summary = &nesting->scopes->runs->summaries.items[id];
	bool is_same = scope && summary->function == scope_info(nesting->scopes, scope)->function;
	uint32_t first = 0;

	*ret = false;
	if (summary->flags & RUN_MARK) {
		*ret = !nesting->visitor->mark || nesting->visitor->wants_only_gaps;
		return NULL;
	}
	if (is_same && (summary->flags & RUN_STARTS_FUNCTION))
		return NULL;
	TRY(scopes_of_run(nesting->scopes, id, &first));

	struct scope_piece piece = nesting->scopes->pieces.items[first];

	*ret = piece.count == summary->count && piece.scope == (is_same ? scope : 0);
	return NULL;
}

static struct bkt_error *all_stay_in(struct nesting *nesting, size_t chunk, scope_id scope,
				     bool *ret)
{
	AUTO_VECTOR u32_vector ids = { 0 };

	TRY(history_chunk_distinct_ids(nesting->history, chunk, &ids));
	*ret = ids.count > 0;
	for (size_t i = 0; *ret && i < ids.count; i++)
		TRY(stays_in(nesting, ids.items[i], scope, ret));
	return NULL;
}

/* Levels do not show a switch of coroutines. It is always a correction. */
static struct bkt_error *stays_on_stack(struct nesting *nesting, size_t chunk, bool *ret)
{
	const u32_vector *words = &nesting->buffer.corrections;
	struct correction correction;
	const run_id *ids = NULL;

	*ret = !history_header(nesting->history, chunk)->correction_words;
	if (*ret)
		return NULL;
	TRY(history_chunk_ids(nesting->history, chunk, &nesting->buffer, &ids));
	*ret = ids;
	for (size_t word = 0;
	     *ret && read_correction(words->items, words->count, &word, &correction);)
		*ret = correction.entry != SEGMENT_CONTEXT;
	return NULL;
}

/* A chunk need not be expanded if its header and its filter show that the view stays as it is. */
static struct bkt_error *pass_chunk(void *context, size_t index, bool *ret)
{
	struct nesting *nesting = context;
	const struct chunk_header *header = history_header(nesting->history, index);
	uint32_t depth = MIN(nesting->depth, nesting->max_depth);
	int64_t level = INT64_MIN;
	scope_id scope = 0;

	*ret = false;
	if (header->gaps || !nesting->frames.count)
		return NULL;
	if (depth) {
		size_t count = vector_partition(frame, &nesting->frames, frame->depth < depth);
		const struct real_frame *frame = &nesting->frames.items[count - 1];

		level = nesting->level - (int64_t)(nesting->frames.count - count);
		scope = scope_at_depth(nesting->scopes, frame->scope, depth - frame->depth);
	}
	if (header->lowest_level < level)
		return NULL;
	*ret = depth == nesting->max_depth && !scope_info(nesting->scopes, scope)->inline_depth;
	if (!*ret)
		TRY(all_stay_in(nesting, index, scope, ret));
	if (*ret)
		TRY(stays_on_stack(nesting, index, ret));
	if (*ret) {
		nesting->passed_end = header->first + header->insns;
		nesting->passed_level = level;
	}
	return NULL;
}

struct bkt_error *history_walk_invocations(struct history *history, struct scopes *scopes,
					   uint64_t first, uint64_t last,
					   const struct invocation_visitor *visitor,
					   const struct observer *observer)
{
	CLEANUP(nesting_deinit)
	struct nesting nesting = {
		history,
		scopes,
		visitor,
		observer,
		visitor->max_depth ?: UINT32_MAX,
		skip_list_has(scopes->view.skips, SKIP_SYSTEM | SKIP_PLT),
	};
	struct segment_visitor segments = {
		.segment = take_segment,
		.event = visitor->mark && !visitor->wants_only_gaps ? take_mark : NULL,
		.context = &nesting,
		.pass_chunk = pass_chunk,
	};

	TRY(history_walk(history, first, last, &segments, observer));
	TRY(catch_up(&nesting));
	return leave_from(&nesting, nesting.end, INT64_MIN);
}

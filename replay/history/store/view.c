#include "replay/history/store/view.h"

enum {
	HINT_REACH = 4
};

void view_deinit(struct view *view)
{
	vector_deinit(&view->offsets);
	vector_deinit(&view->segments);
	vector_deinit(&view->pushed);
}

void view_reset(struct view *view)
{
	struct view empty = {
		.offsets = view->offsets,
		.segments = view->segments,
		.pushed = view->pushed,
	};

	empty.offsets.count = 0;
	empty.segments.count = 0;
	empty.pushed.count = 0;
	*view = empty;
}

const struct activation *view_activation(const struct view *view, activation_ref ref)
{
	if (ref >= view->header.depth)
		return &view->pushed.items[ref - view->header.depth].activation;
	if (ref < view->header.kept_from)
		return NULL;
	return &view->content.activations[ref - view->header.kept_from];
}

activation_ref view_activation_below(const struct view *view, activation_ref ref)
{
	if (ref >= view->header.depth)
		return view->pushed.items[ref - view->header.depth].below;
	return ref - 1;
}

/* The top of the stack is always an activation that the chunk has. */
static struct bkt_error *pop(struct view *view, uint32_t count)
{
	for (; count && view->top >= view->header.depth; count--)
		view->top = view_activation_below(view, view->top);
	if (count > view->top - view->header.kept_from)
		return chunk_damaged();
	view->top -= count;
	return NULL;
}

static struct bkt_error *push(struct view *view, struct activation activation)
{
	struct pushed_activation pushed = {
		.activation = activation_above(view_activation(view, view->top), activation),
		.below = view->top,
	};

	view->top = view->header.depth + (activation_ref)view->pushed.count;
	return vector_push(&view->pushed, pushed);
}

static struct bkt_error *change_by_rule(struct view *view, enum rule rule, run_id from,
					uint8_t *entry)
{
	uint32_t tail_calls = view_activation(view, view->top)->tail_calls;

	switch (rule) {
	case RULE_CALL:
		*entry = SEGMENT_CALL;
		view->level++;
		return push(view, (struct activation){ .id = from, .kind = ACTIVATION_CALL });
	case RULE_TAIL_CALL:
		*entry = SEGMENT_TAIL_CALL;
		if (tail_calls >= MAX_TAIL_CALLS)
			TRY(pop(view, 1));
		else
			view->level++;
		return push(view, (struct activation){ .id = from, .kind = ACTIVATION_TAIL_CALL });
	case RULE_RETURN:
		*entry = SEGMENT_RETURN;
		view->level -= (int32_t)tail_calls + 1;
		return pop(view, tail_calls + 1);
	default:
		*entry = SEGMENT_SWITCH;
		return NULL;
	}
}

/* The index of the id that the next correction is for. */
static uint32_t next_corrected(const struct view *view)
{
	if (view->correction_word == view->header.correction_words)
		return UINT32_MAX;
	return view->corrected_index + view->content.corrections[view->correction_word];
}

static bool take_correction_words(struct view *view, void *ret, size_t size)
{
	uint32_t words = (uint32_t)(size / sizeof(uint32_t));

	if (view->header.correction_words - view->correction_word < words)
		return false;
	memcpy(ret, view->content.corrections + view->correction_word, size);
	view->correction_word += words;
	return true;
}

static struct bkt_error *change_by_correction(struct view *view, run_id id_limit, uint8_t *entry)
{
	struct correction correction;
	int64_t level = view->level;

	if (!take_correction_words(view, &correction, sizeof(correction)))
		return chunk_damaged();
	level += correction.level_change;
	if (llabs(level) > 2LL * MAX_STACK_DEPTH ||
	    (correction.entry > SEGMENT_GAP && correction.entry != NO_SEGMENT))
		return chunk_damaged();
	view->corrected_index += correction.distance;
	view->level = (int32_t)level;
	*entry = correction.entry;

	TRY(pop(view, correction.popped));
	for (uint32_t i = 0; i < correction.activations; i++) {
		struct activation activation;
		if (!take_correction_words(view, &activation, sizeof(activation)) ||
		    !activation_is_valid(&activation, id_limit))
			return chunk_damaged();
		TRY(push(view, activation));
	}
	return NULL;
}

static struct bkt_error *begin_segment(struct view *view, uint32_t index, uint32_t offset,
				       uint8_t entry)
{
	struct view_segment segment = {
		.index = index,
		.offset = offset,
		.level = view->level,
		.top = view->top,
		.entry = entry,
	};

	return vector_push(&view->segments, segment);
}

static struct bkt_error *expand(struct view *view, const struct run_table *runs)
{
	const struct run_summary *summaries = runs->summaries.items;
	const run_id *ids = view->content.ids;
	uint32_t *offsets = view->offsets.items;
	uint32_t index = (uint32_t)view->offsets.count - 1;
	uint32_t offset = offsets[index];
	uint32_t corrected = next_corrected(view);
	run_id previous = index ? ids[index - 1] : view->header.previous;

	for (uint32_t count = view->header.ids; index < count; previous = ids[index++]) {
		const struct run_summary *from = &summaries[previous];
		const struct run_summary *to = &summaries[ids[index]];
		uint8_t entry = NO_SEGMENT;

		if (index == corrected) {
			for (; index == corrected; corrected = next_corrected(view))
				TRY(change_by_correction(view, run_table_end(runs), &entry));
		} else if (!((from->flags | to->flags) & RUN_MARK)) {
			enum rule rule = default_rule(from, to);
			if (rule != RULE_CONTINUE)
				TRY(change_by_rule(view, rule, previous, &entry));
		}
		if (entry != NO_SEGMENT && !run_summary_is_event(to))
			TRY(begin_segment(view, index, offset, entry));
		offset += to->count;
		offsets[index + 1] = offset;
	}
	view->offsets.count = index + 1;
	return NULL;
}

struct bkt_error *view_extend(struct view *view, const struct run_table *runs,
			      const struct chunk_header *header, struct chunk_content content)
{
	view->header = *header;
	view->content = content;
	TRY(vector_reserve(&view->offsets, (size_t)header->ids + 1));
	if (!view->offsets.count) {
		view->top = header->depth - 1;
		TRY(vector_push(&view->offsets, 0));
		TRY(begin_segment(view, 0, 0, SEGMENT_SWITCH));
	}
	TRY(expand(view, runs));
	if (*vector_last(&view->offsets) != header->insns ||
	    view->segments.count != (size_t)header->segments + 1)
		return chunk_damaged();
	return NULL;
}

/* The last of COUNT rising offsets, STRIDE bytes apart, that is at most WANTED. */
static uint32_t find_offset(const void *first, size_t stride, uint32_t count, uint32_t wanted,
			    uint32_t hint)
{
	const uint8_t *base = first;
	uint32_t low = hint - MIN(hint, HINT_REACH);
	uint32_t high = hint + HINT_REACH;

	if (*(const uint32_t *)(base + low * stride) > wanted)
		low = 0;
	if (high >= count || *(const uint32_t *)(base + high * stride) <= wanted)
		high = count;
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;
		if (*(const uint32_t *)(base + middle * stride) <= wanted)
			low = middle;
		else
			high = middle;
	}
	return low;
}

uint32_t view_find_id(struct view *view, uint64_t number)
{
	view->index_hint = find_offset(view->offsets.items, sizeof(*view->offsets.items),
				       (uint32_t)view->offsets.count,
				       (uint32_t)(number - view->header.first), view->index_hint);
	return view->index_hint;
}

uint32_t view_find_segment(struct view *view, uint64_t number)
{
	view->segment_hint =
		find_offset(&view->segments.items->offset, sizeof(*view->segments.items),
			    (uint32_t)view->segments.count, (uint32_t)(number - view->header.first),
			    view->segment_hint);
	return view->segment_hint;
}

uint64_t view_segment_end(const struct view *view, uint32_t item)
{
	bool is_last = item + 1 == view->segments.count;

	return view->header.first +
	       (is_last ? view->header.insns : view->segments.items[item + 1].offset);
}

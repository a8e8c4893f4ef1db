/* Compares every way of reading a history with the model. */
#include "tests/model.h"

#include "replay/history/overview/invocations.h"
#include "replay/history/query/query.h"
#include "replay/history/query/walk.h"
#include "replay/history/totals/totals.h"
#include "tests/unit.h"

enum {
	SAMPLES = 12,
	NEIGHBOURS = 20,
	PAGE_SIZE_IN_HITS = 5,
};

struct check {
	struct model *model;
	struct history *history;
	struct scopes *scopes;
	struct history_stats stats;
	const struct model_truth *first;
	const struct model_truth *end;
	const struct model_truth *at;
	uint64_t number;
	size_t events;
	u32_vector functions;
};

static uint64_t address_in(const struct model_truth *truth, uint64_t number)
{
	return truth->address + (number - truth->number) * (MODEL_RUN_SPACING / truth->count);
}

static uint64_t kept_insns(const struct check *check, const struct model_truth *truth)
{
	return truth->number + truth->count - MAX(truth->number, check->stats.first);
}

static void check_backtrace(const struct model *model, struct cursor cursor, uint32_t caller_index)
{
	const struct model_caller *caller = &model->callers.items[caller_index];
	struct call_stack stack = { 0 };
	size_t depth = 1;

	assert_ok(cursor_call_stack(cursor, SIZE_MAX, &stack));
	for (; caller->function; caller = &model->callers.items[caller->below], depth++) {
		assert_true(depth < stack.frames.count);

		const struct frame *frame = &stack.frames.items[depth];
		assert_int_equal(frame->kind, caller->kind);
		assert_int_equal(frame->function, caller->function);
		assert_int_equal(frame->address,
				 model_address(caller->function, caller->run_index));
	}
	assert_int_equal(stack.frames.count, depth);
	assert_int_equal(stack.end, caller->is_gap ? STACK_END_GAP : STACK_END_HISTORY);
	vector_deinit(&stack.frames);
}

void model_check_position(struct model *model, struct history *history, uint64_t number)
{
	const struct model_truth *truth = model_truth_at(model, number);
	struct cursor cursor = { history, number };
	struct segment segment;
	struct entry entry;

	assert_ok(cursor_read(cursor, &entry));
	assert_int_equal(entry.kind, truth->function ? ENTRY_INSN : ENTRY_GAP);
	assert_int_equal(entry.segment, truth->segment);
	assert_int_equal(entry.level, truth->level);
	if (number > history_stats(history).first)
		assert_int_equal(entry.event_count,
				 number == truth->number ? truth->events_before : 0);
	for (size_t i = 0; i < entry.event_count; i++) {
		struct mark event;
		assert_ok(cursor_event(cursor, i, &event));
		assert_int_not_equal(event.kind, MARK_GAP);
	}

	assert_ok(cursor_segment(cursor, &segment));
	assert_int_equal(segment.level, truth->level);
	assert_in_range(number, segment.first, segment.last);
	assert_int_equal(model_truth_at(model, segment.first)->segment, truth->segment);
	assert_int_equal(model_truth_at(model, segment.last)->segment, truth->segment);
	if (!truth->function)
		return;
	assert_int_equal(entry.address, address_in(truth, number));
	assert_int_equal(entry.function, truth->function);
	assert_int_equal(segment.function, truth->function);
	check_backtrace(model, cursor, truth->caller);
}

static void check_stats(const struct check *check)
{
	int64_t lowest_level = INT64_MAX;
	uint64_t gaps = 0;

	for (const struct model_truth *truth = check->first; truth < check->end; truth++) {
		gaps += !truth->function;
		lowest_level = MIN(lowest_level, truth->level);
	}
	assert_int_equal(check->stats.end, check->model->next.number);
	assert_int_equal(check->stats.first_segment, check->first->segment);
	assert_int_equal(check->stats.end_segment, check->end[-1].segment + 1);
	assert_int_equal(check->stats.gaps, gaps);
	assert_int_equal(check->stats.lowest_level, lowest_level);
}

static struct bkt_error *check_run(void *context, uint64_t number, const struct run *run)
{
	struct check *check = context;
	const struct model_truth *truth = check->at++;

	assert_int_equal(number, MAX(truth->number, check->stats.first));
	assert_int_equal(run->count, kept_insns(check, truth));
	assert_int_equal(run->address, address_in(truth, number));
	return NULL;
}

static struct bkt_error *check_mark(void *context, uint64_t number, const struct mark *mark)
{
	struct check *check = context;

	if (mark->kind == MARK_GAP)
		assert_int_equal(check->at++->function, 0);
	else
		check->events += number > check->stats.first;
	return NULL;
}

static struct bkt_error *check_segment(void *context, const struct segment *segment)
{
	struct check *check = context;
	const struct model_truth *truth = check->at;

	while (check->at < check->end && check->at->segment == truth->segment)
		check->at++;
	assert_int_equal(segment->number, truth->segment);
	assert_int_equal(segment->level, truth->level);
	assert_int_equal(segment->first, MAX(truth->number, check->stats.first));
	assert_int_equal(segment->last + 1, check->at[-1].number + check->at[-1].count);
	assert_int_equal(segment->entry == SEGMENT_GAP ? 0 : segment->function, truth->function);
	return NULL;
}

static void check_walks(struct check *check)
{
	struct history_visitor runs = { check_run, check_mark, check };
	struct segment_visitor segments = { check_segment, check_mark, check };
	size_t events = check->model->next.events_before;

	for (const struct model_truth *truth = check->first + 1; truth < check->end; truth++)
		events += truth->events_before;

	check->at = check->first;
	assert_ok(history_visit(check->history, 0, UINT64_MAX, &runs, NULL));
	assert_ptr_equal(check->at, check->end);
	assert_int_equal(check->events, events);

	check->at = check->first;
	assert_ok(history_walk(check->history, 0, UINT64_MAX, &segments, NULL));
	assert_ptr_equal(check->at, check->end);
	assert_int_equal(check->events, 2 * events);
}

static struct bkt_error *push_function(void *context, uint64_t number,
				       const struct invocation *invocation)
{
	struct check *check = context;

	check->number = number;
	return vector_push(&check->functions,
			   scope_info(check->scopes, invocation->scope)->function);
}

static struct bkt_error *pop_function(void *context, uint64_t number)
{
	struct check *check = context;

	assert_true(check->functions.count--);
	return NULL;
}

static struct bkt_error *check_nesting(void *context, uint64_t count, bool is_own)
{
	struct check *check = context;
	const struct model_truth *truth = model_truth_at(check->model, check->number);
	const struct model_caller *callers = check->model->callers.items;
	size_t depth = check->functions.count - 1;

	assert_int_equal(check->functions.items[depth], truth->function);
	for (uint32_t i = truth->caller; callers[i].function; i = callers[i].below) {
		assert_true(depth--);
		assert_int_equal(check->functions.items[depth], callers[i].function);
	}
	assert_int_equal(depth, 0);
	check->number += count;
	return NULL;
}

static void check_invocations(struct check *check, uint64_t first)
{
	struct invocation_visitor visitor = { push_function, pop_function, check_nesting, NULL,
					      check };
	CLEANUP(scopes_deinit)
	struct scopes scopes = { check->model->trace->image, check->model->trace->runs };

	check->scopes = &scopes;
	assert_ok(history_walk_invocations(check->history, &scopes, first,
					   first + (uint64_t)NEIGHBOURS * NEIGHBOURS, &visitor,
					   NULL));
	check->scopes = NULL;
	assert_int_equal(check->functions.count, 0);
	vector_deinit(&check->functions);
}

static void check_summary(const struct check *check)
{
	struct function_total expected[MODEL_FUNCTION_END] = { 0 };
	AUTO_VECTOR function_total_vector totals = { 0 };
	size_t count = 0;

	for (const struct model_truth *truth = check->first; truth < check->end; truth++) {
		count += truth->function && !expected[truth->function].insns;
		expected[truth->function].insns += kept_insns(check, truth);
		expected[truth->function].calls +=
			truth->is_called && truth->number >= check->stats.first;
	}
	assert_ok(history_summarise(check->history, 0, UINT64_MAX, NULL, &totals));
	assert_int_equal(totals.count, count);
	vector_for_each(total, &totals) {
		assert_int_equal(total->insns, expected[total->function].insns);
		assert_int_equal(total->calls, expected[total->function].calls);
		assert_true(total == totals.items || total[-1].insns >= total->insns);
	}
}

/* Searches for the second instruction of a run that ran at NUMBER. */
static void check_code_search(const struct check *check, uint64_t number)
{
	const struct model_truth *wanted = model_truth_at(check->model, number);
	uint64_t address = address_in(wanted, wanted->number + 1);
	struct code_range range = { address, address + 1, 0 };
	AUTO_VECTOR u64_vector times = { 0 };
	struct code_hits hits;

	for (const struct model_truth *truth = check->first; truth < check->end; truth++) {
		if (truth->function && truth->address == wanted->address &&
		    truth->number + 1 >= check->stats.first)
			assert_ok(vector_push(&times, truth->number + 1));
	}
	if (!wanted->function || times.count < 2)
		return;

	size_t skipped = model_random(check->model, times.count - 1);
	assert_ok(history_count_code(check->history, &range, 1, skipped, PAGE_SIZE_IN_HITS, NULL,
				     &hits));
	assert_int_equal(hits.total, times.count);
	assert_int_equal(hits.numbers.count, MIN(PAGE_SIZE_IN_HITS, times.count - skipped));
	assert_memory_equal(hits.numbers.items, times.items + skipped,
			    hits.numbers.count * sizeof(uint64_t));
	vector_deinit(&hits.numbers);

	struct cursor cursor = { check->history, times.items[skipped] };
	bool found = false;
	assert_ok(cursor_find_code(&cursor, FORWARD, UINT64_MAX, &range, 1, NULL, &found));
	assert_int_equal(cursor.number, times.items[skipped + 1]);
	assert_ok(cursor_find_code(&cursor, BACKWARD, 0, &range, 1, NULL, &found));
	assert_true(found);
	assert_int_equal(cursor.number, times.items[skipped]);
}

static void check_level_search(const struct check *check, uint64_t number)
{
	const struct model_truth *truth = model_truth_at(check->model, number);
	int64_t level = truth->level - 1 - (int64_t)model_random(check->model, NEIGHBOURS);
	struct cursor cursor = { check->history, number };
	bool found = false;

	while (truth > check->first && (truth->level > level || !truth->function))
		truth--;
	assert_ok(cursor_find_level(&cursor, BACKWARD, 0, level, NULL, &found));
	assert_int_equal(found, truth->level <= level && truth->function);
	assert_int_equal(cursor.number,
			 found ? truth->number + truth->count - 1 : check->stats.first);
}

static bool is_handler(void *context, function_id function)
{
	return function == MODEL_HANDLER;
}

static void check_filter(const struct check *check, uint64_t number, enum direction direction)
{
	ptrdiff_t index = model_truth_at(check->model, number) - check->first;
	const struct model_truth *start = &check->first[index];
	struct segment_filter filter = { .max_level = start->level, .shows_function = is_handler };
	uint64_t expected = 0;
	uint64_t found = 0;

	for (; !expected && index >= 0 && index < check->end - check->first; index += direction) {
		const struct model_truth *truth = &check->first[index];

		if (!truth->function ||
		    (truth->function == MODEL_HANDLER && truth->level <= start->level))
			expected = truth->segment;
	}
	assert_ok(history_find_segment(check->history, start->segment, direction, &filter, NULL,
				       &found));
	assert_int_equal(found, expected);
}

void model_check(struct model *model, struct history *history)
{
	struct check check = { .model = model,
			       .history = history,
			       .stats = history_stats(history) };
	uint64_t first = check.stats.first;
	uint64_t end = check.stats.end;

	assert_true(first < end);
	check.first = model_truth_at(model, first);
	check.end = model->truth.items + model->truth.count;
	check_stats(&check);
	check_walks(&check);
	check_summary(&check);
	model_check_position(model, history, first);
	model_check_position(model, history, end);
	for (int sample = 0; sample < SAMPLES; sample++) {
		uint64_t number = first + model_random(model, end - first);

		for (uint64_t i = number; i < MIN(number + NEIGHBOURS, end); i++)
			model_check_position(model, history, i);
		check_invocations(&check, number);
		check_level_search(&check, number);
		check_filter(&check, number, sample % 2 ? FORWARD : BACKWARD);
		if (sample % 4 == 0)
			check_code_search(&check, number);
	}
}

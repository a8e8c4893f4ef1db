/* Histories against a model program's truth: stitching, windows, limits and size. */
#include "replay/history/store/store.h"
#include "replay/trace_limit.h"
#include "tests/model.h"
#include "tests/unit.h"

enum {
	SEEDS = 12,
	MILLION = 1000000,
};

static void test_empty_history(void **state)
{
	struct model *model = model_create(1);
	struct history_stats stats = history_stats(model->history);
	struct entry entry;

	assert_int_equal(stats.first, 1);
	assert_int_equal(stats.end, 1);
	assert_int_equal(stats.end_segment, stats.first_segment);
	assert_ok(cursor_read((struct cursor){ model->history, 1 }, &entry));
	assert_int_equal(entry.kind, ENTRY_NOTHING);
	assert_fails(cursor_read((struct cursor){ model->history, 2 }, &entry), BKT_ERROR_INVALID,
		     "not in the history");
	model_feed(model);
	model_check_position(model, model->history, 1);
	model_destroy(model);
}

static void test_whole_chunks(void **state)
{
	struct model *model = model_create(1);

	model_run_randomly(model, 6 * CHUNK_IDS, MODEL_ALL_FEATURES);
	model_feed(model);
	model_check(model, model->history);
	model_destroy(model);
}

/* Tiny chunks put every kind of step on a chunk's edge. */
static void test_stops_and_chunk_edges_anywhere(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct model *model = model_create(seed);

		for (int stop = 0; stop < 1500; stop++) {
			model_run_randomly(model, 1 + model_random(model, 6), MODEL_ALL_FEATURES);
			model_feed(model);
			if (model_random(model, 2))
				assert_ok(history_compact(model->history));
			model_check_position(model, model->history, model->next.number);
			model_check_position(model, model->history,
					     1 + model_random(model, model->next.number));
		}
		model_check(model, model->history);
		model_destroy(model);
	}
}

static void test_window_keeps_numbers_and_whole_backtraces(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct model *model = model_create(seed);
		uint64_t limit = 1 + model_random(model, (uint64_t)2 << seed);

		history_set_insn_limit(model->history, limit);
		for (int stop = 1; stop <= 200; stop++) {
			model_run_randomly(model, 1 + model_random(model, 200), MODEL_ALL_FEATURES);
			model_feed(model);
			if (model_random(model, 2))
				assert_ok(history_compact(model->history));
			if (stop % 20 == 0)
				model_check(model, model->history);
		}

		struct history_stats stats = history_stats(model->history);
		assert_int_equal(stats.end - stats.first, limit);
		assert_int_equal(stats.loss, HISTORY_INSN_LIMIT);
		assert_true(history_open_index(model->history) <= 2 + limit / 100);
		model_destroy(model);
	}
}

static void test_memory_limit(void **state)
{
	struct model *model = model_create(1);
	const uint64_t limit = 200 * KIB;

	trace_set_memory_limit(model->trace, limit);
	model_run_randomly(model, 24 * CHUNK_IDS, MODEL_SIGNALS);
	model_feed(model);

	struct history_stats stats = history_stats(model->history);
	assert_int_equal(stats.loss, HISTORY_MEMORY_LIMIT);
	assert_true(stats.first > 1);
	assert_true(model->trace->store->memory_used <= limit);
	assert_int_equal(model->notices, 1);
	assert_non_null(strstr(model->last_notice, "memory limit"));
	model_check(model, model->history);
	model_destroy(model);
}

static void assert_same_segments(struct history *history, struct history *expected)
{
	struct history_stats stats = history_stats(expected);

	assert_int_equal(history_stats(history).end, stats.end);
	assert_int_equal(history_stats(history).end_segment, stats.end_segment);
	assert_int_equal(history_stats(history).lowest_level, stats.lowest_level);
	for (uint64_t number = 1; number < stats.end_segment; number++) {
		struct segment a, b;

		assert_ok(history_segment(history, number, &a));
		assert_ok(history_segment(expected, number, &b));
		assert_int_equal(a.first, b.first);
		assert_int_equal(a.level, b.level);
		assert_int_equal(a.function, b.function);
		assert_int_equal(a.entry, b.entry);
	}
}

static void assert_ends_with_truth(struct model *model, struct history *history)
{
	uint64_t end = history_stats(history).end;

	for (uint64_t number = 1; number < end; number++) {
		uint64_t true_number = model->next.number - (end - number);
		const struct model_truth *truth = model_truth_at(model, true_number);
		struct entry entry;

		assert_ok(cursor_read((struct cursor){ history, number }, &entry));
		assert_int_equal(entry.kind, truth->function ? ENTRY_INSN : ENTRY_GAP);
		if (truth->function)
			assert_int_equal(entry.address,
					 truth->address +
						 (true_number - truth->number) * entry.size);
	}
}

static void test_overflow_renumbers_from_the_tail(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct model *model = model_create(seed);
		size_t ring_size = 8 + model_random(model, 400);
		uint64_t overflows = 0;
		size_t start = 0;

		for (int stop = 0; stop < 30; stop++) {
			struct history *in_one_go;

			model_run_randomly(model, 1 + model_random(model, ring_size * 4 / 3),
					   MODEL_ALL_FEATURES);
			if (model->ids.count - model->fed > ring_size) {
				start = model->fed = model->ids.count - ring_size;
				history_restart(model->history);
				overflows++;
			}
			model_feed(model);
			assert_ok(history_create(model->trace->store, &in_one_go));
			assert_ok(history_append(in_one_go, model->ids.items + start,
						 model->ids.count - start));
			assert_same_segments(model->history, in_one_go);
			assert_ends_with_truth(model, model->history);
			assert_int_equal(history_stats(model->history).generation, overflows);
			history_destroy(in_one_go);
		}
		assert_true(overflows > 0);
		model_destroy(model);
	}
}

static void test_a_million_frames(void **state)
{
	struct model *model = model_create(1);

	for (int i = 0; i < MILLION; i++)
		model_call(model, MODEL_A);

	uint64_t deepest = model->next.number;
	for (int i = 0; i < MILLION / 2; i++)
		model_return(model);
	model_feed(model);
	model_check_position(model, model->history, deepest);

	/* The calls are dropped, and the backtrace still has them. */
	history_set_insn_limit(model->history, 1000);
	model_check_position(model, model->history, history_stats(model->history).first);
	model_destroy(model);
}

static void test_endless_tail_calls_cost_no_memory(void **state)
{
	struct model *model = model_create(1);
	struct entry entry;

	model_call(model, MODEL_A);
	for (int i = 0; i < 3 * CHUNK_IDS; i++)
		model_tail_call(model, i % 2 ? MODEL_A : MODEL_B);
	model_feed(model);
	assert_true(model->history->resolver.stack.count <= MAX_TAIL_CALLS + 2);

	model_return(model);
	model_feed(model);
	assert_ok(cursor_read((struct cursor){ model->history, model->next.number }, &entry));
	assert_int_equal(entry.level, 0);
	model_destroy(model);
}

static bool stop_at_once(void *context, const char *activity, uint64_t done, uint64_t total)
{
	return false;
}

static void test_numbers_past_32_bits(void **state)
{
	static const uint8_t code[MAX_RUN_INSNS];
	uint8_t sizes[MAX_RUN_INSNS];
	struct model *model = model_create(1);
	struct run loop = { .address = model_address(MODEL_A, 1),
			    .code = code,
			    .sizes = memset(sizes, 1, sizeof(sizes)),
			    .count = MAX_RUN_INSNS,
			    .mapping = MODEL_MAPPING,
			    .last = INSN_CONDITIONAL };
	AUTO_VECTOR u32_vector ids = { 0 };

	model_call(model, MODEL_A);
	model_feed(model);
	while (ids.count < CHUNK_IDS)
		assert_ok(run_table_add_run(model->trace->runs, &loop, &ids));

	uint64_t end = model->next.number;
	for (; end <= UINT32_MAX; end += ids.count * MAX_RUN_INSNS)
		assert_ok(history_append(model->history, ids.items, ids.count));
	assert_int_equal(history_stats(model->history).end, end);

	struct cursor cursor = { model->history, end - 1 };
	struct segment segment;
	struct entry entry;
	assert_ok(cursor_read(cursor, &entry));
	assert_int_equal(entry.address, loop.address + MAX_RUN_INSNS - 1);
	assert_ok(cursor_segment(cursor, &segment));
	assert_int_equal(segment.first, model->next.number);
	assert_int_equal(segment.last, end - 1);

	/* An interrupted search leaves a position from which it can go on. */
	struct observer impatient = { .progress = stop_at_once };
	struct code_range start = { model_address(MODEL_MAIN, 0),
				    model_address(MODEL_MAIN, 0) + 1 };
	bool found = false;
	assert_fails(cursor_find_code(&cursor, BACKWARD, 0, &start, 1, &impatient, &found),
		     BKT_ERROR_INTERRUPTED, "");
	assert_in_range(cursor.number, 2, end - 2);
	assert_ok(cursor_find_code(&cursor, BACKWARD, 0, &start, 1, NULL, &found));
	assert_true(found);
	assert_int_equal(cursor.number, 1);
	model_destroy(model);
}

static void test_unknown_ids_are_refused(void **state)
{
	struct model *model = model_create(1);
	run_id ids[] = { model_run_id(model, MODEL_MAIN, 0, INSN_PLAIN), RUN_ID_LIMIT - 1, 0 };

	assert_fails(history_append(model->history, ids, 2), BKT_ERROR_BAD_DATA, "unknown run");
	assert_fails(history_append(model->history, ids + 2, 1), BKT_ERROR_BAD_DATA, "unknown run");
	assert_int_equal(history_stats(model->history).end, 3);
	model_destroy(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_empty_history),
		cmocka_unit_test(test_whole_chunks),
		cmocka_unit_test(test_stops_and_chunk_edges_anywhere),
		cmocka_unit_test(test_window_keeps_numbers_and_whole_backtraces),
		cmocka_unit_test(test_memory_limit),
		cmocka_unit_test(test_overflow_renumbers_from_the_tail),
		cmocka_unit_test(test_a_million_frames),
		cmocka_unit_test(test_endless_tail_calls_cost_no_memory),
		cmocka_unit_test(test_numbers_past_32_bits),
		cmocka_unit_test(test_unknown_ids_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

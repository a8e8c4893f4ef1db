/* Histories against a toy program's truth: stitching, windows, limits and size. */
#include "replay/history/calls/phrase.h"
#include "replay/history/store/store.h"
#include "tests/model.h"
#include "tests/unit.h"

enum {
	SEEDS = 12,
	MILLION = 1000000,
};

static void test_empty_history(void **state)
{
	struct toy *toy = toy_create(1);
	struct history_stats stats = history_stats(toy->history);
	struct entry entry;

	assert_int_equal(stats.first, 1);
	assert_int_equal(stats.end, 1);
	assert_int_equal(stats.end_segment, stats.first_segment);
	assert_ok(cursor_read((struct cursor){ toy->history, 1 }, &entry));
	assert_int_equal(entry.kind, ENTRY_NOTHING);
	assert_fails(cursor_read((struct cursor){ toy->history, 2 }, &entry), BKT_ERROR_INVALID,
		     "not in the history");
	toy_feed(toy);
	toy_check_position(toy, toy->history, 1);
	toy_destroy(toy);
}

static void test_whole_chunks(void **state)
{
	struct toy *toy = toy_create(1);

	toy_wander(toy, 6 * CHUNK_IDS, TOY_ALL_HABITS);
	toy_feed(toy);
	toy_check(toy, toy->history);
	toy_destroy(toy);
}

/* The toy takes a few paths again and again, each up to a different point. */
static void test_a_program_that_repeats_itself(void **state)
{
	for (uint64_t seed = 0; seed < 4; seed++) {
		struct toy *toy = toy_create(seed);

		while (toy->ids.count < (size_t)6 * CHUNK_IDS) {
			uint64_t path = toy_random(toy, 40);
			size_t length = 1 + toy_random(toy, 400);
			uint64_t random = toy->random;

			toy->random = seed * 1000 + path;
			toy_branch(toy, 3);
			toy_call(toy, TOY_A);
			toy_wander(toy, length, path < 2 * seed ? TOY_ALL_HABITS : 0);
			while (toy->next.level > 0)
				toy_return(toy);
			toy->random = random;
		}
		toy_feed(toy);
		assert_true(toy->trace->store->phrases->learned > 40);
		toy_check(toy, toy->history);
		toy_destroy(toy);
	}
}

static void test_a_phrase_is_checked_against_the_stack(void **state)
{
	struct toy *toy = toy_create(1);
	AUTO_VECTOR u32_vector ids = { 0 };
	struct segment segment;

	/* The same return, a long way from its call; the last time no such call was made. */
	for (int turn = 2000; turn >= 0; turn--) {
		assert_ok(vector_push(&ids, toy_run_id(toy, TOY_MAIN, 1, INSN_CONDITIONAL)));
		assert_ok(
			vector_push(&ids, toy_run_id(toy, turn ? TOY_MAIN : TOY_B, 2, INSN_CALL)));
		for (uint32_t i = 0; i < PHRASE_IDS + 100; i++)
			assert_ok(vector_push(&ids, toy_run_id(toy, TOY_A, (i * i / 7) % TOY_BLOCKS,
							       INSN_CONDITIONAL)));
		assert_ok(vector_push(&ids, toy_run_id(toy, TOY_A, 0, INSN_RETURN)));
		for (int i = 0; i < 2 * COMPARED_IDS; i++)
			assert_ok(
				vector_push(&ids, toy_run_id(toy, TOY_MAIN, 3, INSN_CONDITIONAL)));
	}
	assert_ok(history_append(toy->history, ids.items, ids.count));
	assert_true(toy->trace->store->phrases->learned > 0);
	assert_ok(history_segment(toy->history, 2 * 2000 + 4, &segment));
	assert_int_equal(segment.entry, SEGMENT_STRAY_RETURN);
	assert_int_equal(segment.last + 1, history_stats(toy->history).end);
	toy_destroy(toy);
}

/* Tiny chunks put every kind of step on a chunk's edge. */
static void test_stops_and_chunk_edges_anywhere(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct toy *toy = toy_create(seed);

		for (int stop = 0; stop < 1500; stop++) {
			toy_wander(toy, 1 + toy_random(toy, 6), TOY_ALL_HABITS);
			toy_feed(toy);
			if (toy_random(toy, 2))
				assert_ok(history_compact(toy->history));
			toy_check_position(toy, toy->history, toy->next.number);
			toy_check_position(toy, toy->history,
					   1 + toy_random(toy, toy->next.number));
		}
		toy_check(toy, toy->history);
		toy_destroy(toy);
	}
}

static void test_window_keeps_numbers_and_whole_backtraces(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct toy *toy = toy_create(seed);
		uint64_t limit = 1 + toy_random(toy, (uint64_t)2 << seed);

		history_set_insn_limit(toy->history, limit);
		for (int stop = 1; stop <= 200; stop++) {
			toy_wander(toy, 1 + toy_random(toy, 200), TOY_ALL_HABITS);
			toy_feed(toy);
			if (toy_random(toy, 2))
				assert_ok(history_compact(toy->history));
			if (stop % 20 == 0)
				toy_check(toy, toy->history);
		}

		struct history_stats stats = history_stats(toy->history);
		assert_int_equal(stats.end - stats.first, limit);
		assert_int_equal(stats.loss, HISTORY_INSN_LIMIT);
		assert_true(history_open_index(toy->history) <= 2 + limit / 100);
		toy_destroy(toy);
	}
}

static void test_memory_limit(void **state)
{
	struct toy *toy = toy_create(1);
	const uint64_t limit = 200 * KIB;

	trace_set_memory_limit(toy->trace, limit);
	toy_wander(toy, 24 * CHUNK_IDS, TOY_SIGNALS);
	toy_feed(toy);

	struct history_stats stats = history_stats(toy->history);
	assert_int_equal(stats.loss, HISTORY_MEMORY_LIMIT);
	assert_true(stats.first > 1);
	assert_true(toy->trace->store->memory_used <= limit);
	assert_int_equal(toy->notices, 1);
	assert_non_null(strstr(toy->last_notice, "memory limit"));
	toy_check(toy, toy->history);
	toy_destroy(toy);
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

static void assert_ends_with_truth(struct toy *toy, struct history *history)
{
	uint64_t end = history_stats(history).end;

	for (uint64_t number = 1; number < end; number++) {
		uint64_t true_number = toy->next.number - (end - number);
		const struct toy_truth *truth = toy_truth_at(toy, true_number);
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
		struct toy *toy = toy_create(seed);
		size_t ring_size = 8 + toy_random(toy, 400);
		uint64_t overflows = 0;
		size_t start = 0;

		for (int stop = 0; stop < 30; stop++) {
			struct history *in_one_go;

			toy_wander(toy, 1 + toy_random(toy, ring_size * 4 / 3), TOY_ALL_HABITS);
			if (toy->ids.count - toy->fed > ring_size) {
				start = toy->fed = toy->ids.count - ring_size;
				history_restart(toy->history);
				overflows++;
			}
			toy_feed(toy);
			assert_ok(history_create(toy->trace->store, &in_one_go));
			assert_ok(history_append(in_one_go, toy->ids.items + start,
						 toy->ids.count - start));
			assert_same_segments(toy->history, in_one_go);
			assert_ends_with_truth(toy, toy->history);
			assert_int_equal(history_stats(toy->history).generation, overflows);
			history_destroy(in_one_go);
		}
		assert_true(overflows > 0);
		toy_destroy(toy);
	}
}

static void test_a_million_frames(void **state)
{
	struct toy *toy = toy_create(1);

	for (int i = 0; i < MILLION; i++)
		toy_call(toy, TOY_A);

	uint64_t deepest = toy->next.number;
	for (int i = 0; i < MILLION / 2; i++)
		toy_return(toy);
	toy_feed(toy);
	toy_check_position(toy, toy->history, deepest);

	/* The calls are dropped, and the backtrace still has them. */
	history_set_insn_limit(toy->history, 1000);
	toy_check_position(toy, toy->history, history_stats(toy->history).first);
	toy_destroy(toy);
}

static void test_endless_tail_calls_cost_no_memory(void **state)
{
	struct toy *toy = toy_create(1);
	struct entry entry;

	toy_call(toy, TOY_A);
	for (int i = 0; i < 3 * CHUNK_IDS; i++)
		toy_tail_call(toy, i % 2 ? TOY_A : TOY_B);
	toy_feed(toy);
	assert_true(toy->history->resolver.stack.count <= MAX_TAIL_CALLS + 2);

	toy_return(toy);
	toy_feed(toy);
	assert_ok(cursor_read((struct cursor){ toy->history, toy->next.number }, &entry));
	assert_int_equal(entry.level, 0);
	toy_destroy(toy);
}

static bool stop_at_once(void *context, const char *activity, uint64_t done, uint64_t total)
{
	return false;
}

static void test_numbers_past_32_bits(void **state)
{
	static const uint8_t code[MAX_RUN_INSNS];
	uint8_t sizes[MAX_RUN_INSNS];
	struct toy *toy = toy_create(1);
	struct run loop = { .address = toy_address(TOY_A, 1),
			    .code = code,
			    .sizes = memset(sizes, 1, sizeof(sizes)),
			    .count = MAX_RUN_INSNS,
			    .mapping = TOY_MAPPING,
			    .last = INSN_CONDITIONAL };
	AUTO_VECTOR u32_vector ids = { 0 };

	toy_call(toy, TOY_A);
	toy_feed(toy);
	while (ids.count < CHUNK_IDS)
		assert_ok(run_table_add_run(toy->trace->runs, &loop, &ids));

	uint64_t end = toy->next.number;
	for (; end <= UINT32_MAX; end += ids.count * MAX_RUN_INSNS)
		assert_ok(history_append(toy->history, ids.items, ids.count));
	assert_int_equal(history_stats(toy->history).end, end);

	struct cursor cursor = { toy->history, end - 1 };
	struct segment segment;
	struct entry entry;
	assert_ok(cursor_read(cursor, &entry));
	assert_int_equal(entry.address, loop.address + MAX_RUN_INSNS - 1);
	assert_ok(cursor_segment(cursor, &segment));
	assert_int_equal(segment.first, toy->next.number);
	assert_int_equal(segment.last, end - 1);

	/* An interrupted search leaves a position from which it can go on. */
	struct observer impatient = { .progress = stop_at_once };
	struct code_range start = { toy_address(TOY_MAIN, 0), toy_address(TOY_MAIN, 0) + 1 };
	bool found = false;
	assert_fails(cursor_find_code(&cursor, BACKWARD, 0, &start, 1, &impatient, &found),
		     BKT_ERROR_INTERRUPTED, "");
	assert_in_range(cursor.number, 2, end - 2);
	assert_ok(cursor_find_code(&cursor, BACKWARD, 0, &start, 1, NULL, &found));
	assert_true(found);
	assert_int_equal(cursor.number, 1);
	toy_destroy(toy);
}

static void test_unknown_ids_are_refused(void **state)
{
	struct toy *toy = toy_create(1);
	run_id ids[] = { toy_run_id(toy, TOY_MAIN, 0, INSN_PLAIN), RUN_ID_LIMIT - 1, 0 };

	assert_fails(history_append(toy->history, ids, 2), BKT_ERROR_BAD_DATA, "unknown run");
	assert_fails(history_append(toy->history, ids + 2, 1), BKT_ERROR_BAD_DATA, "unknown run");
	assert_int_equal(history_stats(toy->history).end, 3);
	toy_destroy(toy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_empty_history),
		cmocka_unit_test(test_whole_chunks),
		cmocka_unit_test(test_a_program_that_repeats_itself),
		cmocka_unit_test(test_a_phrase_is_checked_against_the_stack),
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

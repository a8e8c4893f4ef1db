/* A trace whose code never stops growing. */
#include "replay/history/query/cursor.h"
#include "replay/history/store/store.h"
#include "replay/trace_limit.h"
#include "tests/unit.h"

enum {
	INSNS = 250,
	INSN_SIZE = 8,
	/* Together they take more than any trace may have, however low its limit. */
	RUNS = 20000,
	RUNS_PER_CHUNK = 500,
	KEPT_RUNS = 1000,
	CODE_ADDRESS = 0x1000,
};

static struct trace *create(struct history **ret)
{
	struct trace_thread *thread;
	struct trace *trace;

	assert_ok(trace_create(ISA_X86_64, NULL, &trace));
	assert_ok(trace_add_thread(trace, 0, 0, 0, &thread));
	trace_set_memory_limit(trace, 16 * MIB);
	*ret = thread->history;
	return trace;
}

/* Run NUMBER has that number at the start of its code. */
static struct bkt_error *generate(struct trace *trace, struct history *history, bool can_free)
{
	uint8_t sizes[INSNS];
	uint64_t code[INSNS] = { 0 };
	struct run run = { CODE_ADDRESS, (uint8_t *)code, sizes, INSNS, .last = INSN_JUMP };

	memset(sizes, INSN_SIZE, sizeof(sizes));
	for (; code[0] < RUNS; code[0]++) {
		AUTO_VECTOR u32_vector ids = { 0 };

		assert_ok(run_table_add_run(trace->runs, &run, &ids));
		assert_ok(history_append(history, ids.items, ids.count));
		if (code[0] % RUNS_PER_CHUNK == 0)
			assert_ok(history_seal(history));
		if (trace_has_much_code(trace, can_free))
			TRY(trace_reclaim_code(trace, can_free));
	}
	return NULL;
}

static void check_kept_runs(struct history *history)
{
	struct history_stats stats = history_stats(history);

	assert_int_equal(stats.end, RUNS * INSNS + 1);
	assert_true(stats.end - stats.first >= KEPT_RUNS * INSNS);
	for (uint64_t number = (stats.first - 1) / INSNS; number < RUNS; number++) {
		struct entry entry;

		assert_ok(cursor_read((struct cursor){ history, number * INSNS + 1 }, &entry));
		assert_memory_equal(entry.code, &number, sizeof(number));
	}
}

static void test_ids_are_used_again(void **state)
{
	struct history *history;
	struct trace *trace = create(&history);

	history_set_insn_limit(history, KEPT_RUNS * INSNS);
	assert_ok(generate(trace, history, true));
	assert_true(run_table_end(trace->runs) < RUNS / 2);
	check_kept_runs(history);
	trace_destroy(trace);
}

static void test_old_history_goes_with_its_code(void **state)
{
	struct history *history;
	struct trace *trace = create(&history);

	assert_ok(generate(trace, history, true));
	assert_int_equal(history_stats(history).loss, HISTORY_MEMORY_LIMIT);
	assert_true(run_table_end(trace->runs) < RUNS);
	check_kept_runs(history);
	trace_destroy(trace);
}

static void test_code_that_cannot_be_freed_ends_the_recording(void **state)
{
	struct history *history;
	struct trace *trace = create(&history);
	struct bkt_error *error = generate(trace, history, false);

	assert_non_null(error);
	assert_non_null(strstr(error->message, "32 MiB, which is its share of the memory limit"));
	error_free(error);
	trace_destroy(trace);
}

static void test_the_timestamps_of_an_ended_thread_count(void **state)
{
	const int count = 10000;
	struct history *history;
	struct trace *trace = create(&history);

	for (int time = 0; time < count; time++)
		assert_ok(history_add_timestamp(history, 0, time));
	assert_ok(trace_retire_thread(trace, trace->threads.items[0]));
	assert_true(trace->store->overhead > count * sizeof(struct timestamp));
	trace_destroy(trace);
}

static void test_a_lost_instruction_gets_no_timestamp(void **state)
{
	struct history *history;
	struct trace *trace = create(&history);

	assert_ok(history_add_timestamp(history, -1, 1));
	assert_int_equal(history_timestamps(history)->list.count, 0);
	trace_destroy(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ids_are_used_again),
		cmocka_unit_test(test_old_history_goes_with_its_code),
		cmocka_unit_test(test_code_that_cannot_be_freed_ends_the_recording),
		cmocka_unit_test(test_the_timestamps_of_an_ended_thread_count),
		cmocka_unit_test(test_a_lost_instruction_gets_no_timestamp),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

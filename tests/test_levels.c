/* Call levels and backtraces where code does not keep to calls and returns. */
#include <inttypes.h>
#include <signal.h>

#include "replay/history/query/cursor.h"
#include "tests/model.h"
#include "tests/unit.h"

static int set_up(void **state)
{
	*state = toy_create(1);
	return 0;
}

static int tear_down(void **state)
{
	toy_destroy(*state);
	return 0;
}

static void run(struct toy *toy, function_id function, uint32_t block, enum insn_kind last)
{
	run_id id = toy_run_id(toy, function, block, last);

	assert_ok(history_append(toy->history, &id, 1));
}

static void mark(struct toy *toy, enum mark_kind kind, int value, uint64_t address)
{
	run_id id = toy_mark_id(toy, kind, value, address);

	assert_ok(history_append(toy->history, &id, 1));
}

/* EXPECTED is like "main:0 a:1 main:0". */
static void assert_rows(struct toy *toy, const char *expected)
{
	struct history_stats stats = history_stats(toy->history);
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	for (uint64_t number = 1; number < stats.end_segment; number++) {
		struct segment segment;

		assert_ok(history_segment(toy->history, number, &segment));
		if (segment.entry == SEGMENT_GAP)
			fputs(" gap", stream);
		else
			fprintf(stream, " %s:%" PRId64,
				image_function_name(toy->trace->image, segment.function),
				segment.level - stats.lowest_level);
	}
	fclose(stream);
	assert_string_equal(text + 1, expected);
}

/* NUMBER counts from the end if it is not positive. */
static void assert_backtrace(struct toy *toy, int64_t number, const char *expected)
{
	struct cursor cursor = { toy->history, (uint64_t)number };
	struct call_stack stack = { 0 };
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (number <= 0)
		cursor.number += history_stats(toy->history).end;
	assert_ok(cursor_call_stack(cursor, SIZE_MAX, &stack));
	vector_for_each(frame, &stack.frames)
		fprintf(stream, " %s", image_function_name(toy->trace->image, frame->function));
	fclose(stream);
	vector_deinit(&stack.frames);
	assert_string_equal(text + 1, expected);
}

static void test_tail_call_returns_past_its_caller(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_JUMP);
	run(toy, TOY_B, 0, INSN_RETURN);
	assert_backtrace(toy, -1, "b a main");
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 b:2 main:0");
}

static void test_returns_from_calls_made_before_recording(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_B, 3, INSN_RETURN);
	run(toy, TOY_A, 2, INSN_CALL);
	run(toy, TOY_C, 0, INSN_RETURN);
	run(toy, TOY_A, 3, INSN_RETURN);
	run(toy, TOY_MAIN, 5, INSN_PLAIN);
	assert_rows(toy, "b:2 a:1 c:2 a:1 main:0");
	assert_backtrace(toy, 1, "b a main");
}

static void test_call_of_the_next_instruction_is_no_call(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0");
}

static void test_conditional_jump_is_no_tail_call(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_CONDITIONAL);
	run(toy, TOY_B, 0, INSN_RETURN);
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 b:1 main:0");
}

static void test_calls_nest_in_code_without_names(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_JUMP);
	run(toy, TOY_UNNAMED, 2, INSN_JUMP);
	run(toy, TOY_UNNAMED, 4, INSN_CALL);
	run(toy, TOY_UNNAMED, 8, INSN_RETURN);
	run(toy, TOY_UNNAMED, 5, INSN_PLAIN);
	assert_rows(toy, "main:0 ??:1 ??:2 ??:1");
}

static void test_coming_back_from_a_nameless_cold_part(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_PLAIN);
	run(toy, TOY_MAIN, 1, INSN_JUMP);
	run(toy, TOY_UNNAMED, 0, INSN_JUMP);
	run(toy, TOY_MAIN, 4, INSN_PLAIN);
	assert_rows(toy, "main:0 ??:1 main:0");
}

static void test_catch_returns_to_the_catcher(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_CALL);
	run(toy, TOY_B, 0, INSN_CALL);
	run(toy, TOY_THROW, 0, INSN_JUMP_INDIRECT);
	run(toy, TOY_A, 9, INSN_RETURN);
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 b:2 _Unwind_RaiseException:3 a:1 main:0");
}

static void test_longjmp_finds_the_invocation_that_called_setjmp(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_CALL);
	run(toy, TOY_SETJMP, 0, INSN_RETURN);
	run(toy, TOY_A, 1, INSN_CALL);
	run(toy, TOY_A, 0, INSN_CONDITIONAL);
	run(toy, TOY_A, 5, INSN_CALL);
	run(toy, TOY_LONGJMP, 0, INSN_JUMP_INDIRECT);
	run(toy, TOY_A, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 _setjmp:2 a:1 a:2 longjmp:3 a:1");
}

static void test_longjmp_to_before_the_recording(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_A, 1, INSN_CALL);
	run(toy, TOY_LONGJMP, 0, INSN_JUMP_INDIRECT);
	run(toy, TOY_MAIN, 4, INSN_PLAIN);
	assert_rows(toy, "a:1 longjmp:2 main:0");
}

static void test_coroutines_do_not_drift(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_SWAPCONTEXT, 0, INSN_RETURN);
	run(toy, TOY_A, 0, INSN_CALL);
	run(toy, TOY_B, 0, INSN_CALL);
	run(toy, TOY_SWAPCONTEXT, 0, INSN_RETURN);
	run(toy, TOY_MAIN, 1, INSN_CALL);
	run(toy, TOY_SWAPCONTEXT, 0, INSN_RETURN);
	run(toy, TOY_B, 1, INSN_RETURN);
	assert_backtrace(toy, -1, "b a");
	run(toy, TOY_A, 1, INSN_CALL);
	run(toy, TOY_SWAPCONTEXT, 0, INSN_RETURN);
	run(toy, TOY_MAIN, 2, INSN_PLAIN);
	assert_rows(toy, "main:0 swapcontext:1 a:2 b:3 swapcontext:4 main:0 swapcontext:1 b:3 a:2 "
			 "swapcontext:3 main:0");
}

static void test_handler_nests_under_what_it_interrupted(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	mark(toy, MARK_SIGNAL, SIGALRM, toy_address(TOY_A, 0));
	run(toy, TOY_HANDLER, 0, INSN_RETURN);
	assert_backtrace(toy, -1, "handler a main");
	run(toy, TOY_RESTORER, 0, INSN_SYSCALL);
	mark(toy, MARK_SIGNAL_RETURN, 0, 0);
	run(toy, TOY_A, 0, INSN_RETURN);
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 handler:2 restorer:2 a:1 main:0");
}

static void test_handler_ends_without_a_mark(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_PLAIN);
	mark(toy, MARK_EXCEPTION, 0, toy_address(TOY_MAIN, 1));
	run(toy, TOY_HANDLER, 0, INSN_FAR);
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 handler:1 main:0");
}

static void test_levels_join_across_a_gap(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_PLAIN);
	mark(toy, MARK_GAP, GAP_LOST, 0);
	run(toy, TOY_A, 7, INSN_RETURN);
	assert_backtrace(toy, -1, "a");
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 gap a:1 main:0");
}

static void test_a_caller_goes_on_at_its_level_after_a_gap(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_CALL);
	run(toy, TOY_B, 0, INSN_PLAIN);
	mark(toy, MARK_GAP, GAP_LOST, 0);
	run(toy, TOY_A, 7, INSN_CALL);
	run(toy, TOY_C, 0, INSN_RETURN);
	assert_backtrace(toy, -1, "c a");
	run(toy, TOY_A, 8, INSN_RETURN);
	run(toy, TOY_MAIN, 1, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 b:2 gap a:1 c:2 a:1 main:0");
}

static void test_smashed_return_keeps_the_culprit_in_the_backtrace(void **state)
{
	struct toy *toy = *state;
	struct run nowhere = { .address = 0x4141414141414141 };
	struct segment segment;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_CALL);
	run(toy, TOY_B, 0, INSN_RETURN);
	mark(toy, MARK_KILLED, SIGSEGV, 0);
	assert_ok(history_set_next(toy->history, &nowhere));
	assert_backtrace(toy, 0, "?? b a main");
	assert_ok(history_segment(toy->history, 4, &segment));
	assert_int_equal(segment.entry, SEGMENT_STRAY_RETURN);
}

static void test_exec_ends_all_calls(void **state)
{
	struct toy *toy = *state;

	run(toy, TOY_MAIN, 0, INSN_CALL);
	run(toy, TOY_A, 0, INSN_SYSCALL);
	mark(toy, MARK_EXEC, 0, 0);
	run(toy, TOY_B, 0, INSN_PLAIN);
	assert_rows(toy, "main:0 a:1 b:0");
	assert_backtrace(toy, -1, "b");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_tail_call_returns_past_its_caller),
		TEST(test_returns_from_calls_made_before_recording),
		TEST(test_call_of_the_next_instruction_is_no_call),
		TEST(test_conditional_jump_is_no_tail_call),
		TEST(test_calls_nest_in_code_without_names),
		TEST(test_coming_back_from_a_nameless_cold_part),
		TEST(test_catch_returns_to_the_catcher),
		TEST(test_longjmp_finds_the_invocation_that_called_setjmp),
		TEST(test_longjmp_to_before_the_recording),
		TEST(test_coroutines_do_not_drift),
		TEST(test_handler_nests_under_what_it_interrupted),
		TEST(test_handler_ends_without_a_mark),
		TEST(test_levels_join_across_a_gap),
		TEST(test_a_caller_goes_on_at_its_level_after_a_gap),
		TEST(test_smashed_return_keeps_the_culprit_in_the_backtrace),
		TEST(test_exec_ends_all_calls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Call levels and backtraces where code does not keep to calls and returns. */
#include <inttypes.h>
#include <signal.h>

#include "replay/history/query/cursor.h"
#include "tests/model.h"
#include "tests/unit.h"

static int set_up(void **state)
{
	*state = model_create(1);
	return 0;
}

static int tear_down(void **state)
{
	model_destroy(*state);
	return 0;
}

static void run(struct model *model, function_id function, uint32_t run_index, enum insn_kind last)
{
	run_id id = model_run_id(model, function, run_index, last);

	assert_ok(history_append(model->history, &id, 1));
}

static void mark(struct model *model, enum mark_kind kind, int value, uint64_t address)
{
	run_id id = model_mark_id(model, kind, value, address);

	assert_ok(history_append(model->history, &id, 1));
}

/* EXPECTED is like "main:0 a:1 main:0". */
static void assert_rows(struct model *model, const char *expected)
{
	struct history_stats stats = history_stats(model->history);
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	for (uint64_t number = 1; number < stats.end_segment; number++) {
		struct segment segment;

		assert_ok(history_segment(model->history, number, &segment));
		if (segment.entry == SEGMENT_GAP)
			fputs(" gap", stream);
		else
			fprintf(stream, " %s:%" PRId64,
				image_function_name(model->trace->image, segment.function),
				segment.level - stats.lowest_level);
	}
	fclose(stream);
	assert_string_equal(text + 1, expected);
}

/* NUMBER counts from the end if it is not positive. */
static void assert_backtrace(struct model *model, int64_t number, const char *expected)
{
	struct cursor cursor = { model->history, (uint64_t)number };
	struct call_stack stack = { 0 };
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (number <= 0)
		cursor.number += history_stats(model->history).end;
	assert_ok(cursor_call_stack(cursor, SIZE_MAX, &stack));
	vector_for_each(frame, &stack.frames)
		fprintf(stream, " %s", image_function_name(model->trace->image, frame->function));
	fclose(stream);
	vector_deinit(&stack.frames);
	assert_string_equal(text + 1, expected);
}

static void test_tail_call_returns_past_its_caller(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_JUMP);
	run(model, MODEL_B, 0, INSN_RETURN);
	assert_backtrace(model, -1, "b a main");
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 b:2 main:0");
}

static void test_returns_from_calls_made_before_recording(void **state)
{
	struct model *model = *state;

	run(model, MODEL_B, 3, INSN_RETURN);
	run(model, MODEL_A, 2, INSN_CALL);
	run(model, MODEL_C, 0, INSN_RETURN);
	run(model, MODEL_A, 3, INSN_RETURN);
	run(model, MODEL_MAIN, 5, INSN_PLAIN);
	assert_rows(model, "b:2 a:1 c:2 a:1 main:0");
	assert_backtrace(model, 1, "b a main");
}

static void test_call_of_the_next_instruction_is_no_call(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0");
}

static void test_conditional_jump_is_no_tail_call(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_CONDITIONAL);
	run(model, MODEL_B, 0, INSN_RETURN);
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 b:1 main:0");
}

static void test_calls_nest_in_code_without_names(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_JUMP);
	run(model, MODEL_UNNAMED, 2, INSN_JUMP);
	run(model, MODEL_UNNAMED, 4, INSN_CALL);
	run(model, MODEL_UNNAMED, 8, INSN_RETURN);
	run(model, MODEL_UNNAMED, 5, INSN_PLAIN);
	assert_rows(model, "main:0 ??:1 ??:2 ??:1");
}

static void test_coming_back_from_a_nameless_cold_part(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_PLAIN);
	run(model, MODEL_MAIN, 1, INSN_JUMP);
	run(model, MODEL_UNNAMED, 0, INSN_JUMP);
	run(model, MODEL_MAIN, 4, INSN_PLAIN);
	assert_rows(model, "main:0 ??:1 main:0");
}

static void test_catch_returns_to_the_catcher(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_CALL);
	run(model, MODEL_B, 0, INSN_CALL);
	run(model, MODEL_THROW, 0, INSN_JUMP_INDIRECT);
	run(model, MODEL_A, 9, INSN_RETURN);
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 b:2 _Unwind_RaiseException:3 a:1 main:0");
}

static void test_longjmp_finds_the_invocation_that_called_setjmp(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_CALL);
	run(model, MODEL_SETJMP, 0, INSN_RETURN);
	run(model, MODEL_A, 1, INSN_CALL);
	run(model, MODEL_A, 0, INSN_CONDITIONAL);
	run(model, MODEL_A, 5, INSN_CALL);
	run(model, MODEL_LONGJMP, 0, INSN_JUMP_INDIRECT);
	run(model, MODEL_A, 1, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 _setjmp:2 a:1 a:2 longjmp:3 a:1");
}

static void test_longjmp_to_before_the_recording(void **state)
{
	struct model *model = *state;

	run(model, MODEL_A, 1, INSN_CALL);
	run(model, MODEL_LONGJMP, 0, INSN_JUMP_INDIRECT);
	run(model, MODEL_MAIN, 4, INSN_PLAIN);
	assert_rows(model, "a:1 longjmp:2 main:0");
}

static void test_coroutines_do_not_drift(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_SWAPCONTEXT, 0, INSN_RETURN);
	run(model, MODEL_A, 0, INSN_CALL);
	run(model, MODEL_B, 0, INSN_CALL);
	run(model, MODEL_SWAPCONTEXT, 0, INSN_RETURN);
	run(model, MODEL_MAIN, 1, INSN_CALL);
	run(model, MODEL_SWAPCONTEXT, 0, INSN_RETURN);
	run(model, MODEL_B, 1, INSN_RETURN);
	assert_backtrace(model, -1, "b a");
	run(model, MODEL_A, 1, INSN_CALL);
	run(model, MODEL_SWAPCONTEXT, 0, INSN_RETURN);
	run(model, MODEL_MAIN, 2, INSN_PLAIN);
	assert_rows(model,
		    "main:0 swapcontext:1 a:2 b:3 swapcontext:4 main:0 swapcontext:1 b:3 a:2 "
		    "swapcontext:3 main:0");
}

static void test_handler_nests_under_what_it_interrupted(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	mark(model, MARK_SIGNAL, SIGALRM, model_address(MODEL_A, 0));
	run(model, MODEL_HANDLER, 0, INSN_RETURN);
	assert_backtrace(model, -1, "handler a main");
	run(model, MODEL_RESTORER, 0, INSN_SYSCALL);
	mark(model, MARK_SIGNAL_RETURN, 0, 0);
	run(model, MODEL_A, 0, INSN_RETURN);
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 handler:2 restorer:2 a:1 main:0");
}

static void test_handler_ends_without_a_mark(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_PLAIN);
	mark(model, MARK_EXCEPTION, 0, model_address(MODEL_MAIN, 1));
	run(model, MODEL_HANDLER, 0, INSN_FAR);
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 handler:1 main:0");
}

static void test_levels_join_across_a_gap(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_PLAIN);
	mark(model, MARK_GAP, GAP_LOST, 0);
	run(model, MODEL_A, 7, INSN_RETURN);
	assert_backtrace(model, -1, "a");
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 gap a:1 main:0");
}

static void test_a_caller_goes_on_at_its_level_after_a_gap(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_CALL);
	run(model, MODEL_B, 0, INSN_PLAIN);
	mark(model, MARK_GAP, GAP_LOST, 0);
	run(model, MODEL_A, 7, INSN_CALL);
	run(model, MODEL_C, 0, INSN_RETURN);
	assert_backtrace(model, -1, "c a");
	run(model, MODEL_A, 8, INSN_RETURN);
	run(model, MODEL_MAIN, 1, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 b:2 gap a:1 c:2 a:1 main:0");
}

static void test_smashed_return_keeps_the_culprit_in_the_backtrace(void **state)
{
	struct model *model = *state;
	struct run nowhere = { .address = 0x4141414141414141 };
	struct segment segment;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_CALL);
	run(model, MODEL_B, 0, INSN_RETURN);
	mark(model, MARK_KILLED, SIGSEGV, 0);
	assert_ok(history_set_next(model->history, &nowhere));
	assert_backtrace(model, 0, "?? b a main");
	assert_ok(history_segment(model->history, 4, &segment));
	assert_int_equal(segment.entry, SEGMENT_STRAY_RETURN);
}

static void test_exec_ends_all_calls(void **state)
{
	struct model *model = *state;

	run(model, MODEL_MAIN, 0, INSN_CALL);
	run(model, MODEL_A, 0, INSN_SYSCALL);
	mark(model, MARK_EXEC, 0, 0);
	run(model, MODEL_B, 0, INSN_PLAIN);
	assert_rows(model, "main:0 a:1 b:0");
	assert_backtrace(model, -1, "b");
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

/* The public interface, fed from rings that wrap and overflow. */
#include "tests/unit.h"

#include <errno.h>

#include "replay/api/backtrail.h"
#include "tests/random_program.h"

enum {
	SEEDS = 6,
	RING_SIZE = 1000, /* BTS records straddle its end. */
	SYNC_PERIOD = 60,
	FEW_INSNS = 100, /* Instructions whose trace the ring holds. */
	MANY_INSNS = 8000,
	LEAST_KEPT = 50, /* Instructions, after an overflow. */
};

struct fixture {
	struct random_program program;
	enum bkt_format format;
	struct pt_writer pt;
	struct writer bts;
	uint8_t bytes[RING_SIZE];
	uint64_t head;
	size_t executed;
	struct bkt_trace *trace;
	struct bkt_ring *ring;
	struct bkt_cursor *cursor;
};

static void assert_error(struct bkt_error *error, int number, const char *text)
{
	assert_non_null(error);
	assert_int_equal(bkt_error_number(error), number);
	assert_non_null(strstr(bkt_error_message(error), text));
	bkt_error_free(error);
}

static struct bkt_ring_options options_for(struct fixture *fixture, enum bkt_overflow on_overflow)
{
	return (struct bkt_ring_options){
		.options_size = sizeof(struct bkt_ring_options),
		.bytes = fixture->bytes,
		.size = RING_SIZE,
		.format = fixture->format,
		.on_overflow = on_overflow,
	};
}

static void fixture_init(struct fixture *fixture, unsigned seed, enum bkt_format format,
			 enum bkt_overflow on_overflow)
{
	*fixture = (struct fixture){ .format = format };
	random_program_init(&fixture->program, seed);
#ifdef HAVE_LIBIPT
	assert_ok(pt_writer_init(&fixture->pt, SYNC_PERIOD));
#endif

	struct bkt_ring_options options = options_for(fixture, on_overflow);
	assert_ok(bkt_trace_create(&fixture->trace));
	assert_ok(bkt_trace_add_code(fixture->trace, "program", fixture->program.code,
				     sizeof(fixture->program.code), RANDOM_PROGRAM_BASE));
	assert_ok(bkt_trace_add_ring(fixture->trace, &options, &fixture->ring));
	assert_ok(bkt_ring_read(fixture->ring, 0, RANDOM_PROGRAM_BASE));
	assert_ok(bkt_cursor_create(fixture->trace, 1, &fixture->cursor));
}

static void fixture_deinit(struct fixture *fixture)
{
	bkt_cursor_destroy(fixture->cursor);
	bkt_trace_close(fixture->trace);
#ifdef HAVE_LIBIPT
	pt_writer_deinit(&fixture->pt);
#endif
	writer_deinit(&fixture->bts);
	random_program_deinit(&fixture->program);
}

static byte_vector *encode(struct fixture *fixture, size_t end)
{
#ifdef HAVE_LIBIPT
	if (fixture->format == BKT_FORMAT_PT) {
		for (size_t i = fixture->executed; i < end; i++)
			random_program_write_pt(&fixture->program, i, &fixture->pt);
		pt_writer_stop(&fixture->pt, fixture->program.path.items[end]);
		return &fixture->pt.bytes;
	}
#endif
	for (size_t i = fixture->executed; i < end; i++)
		random_program_write_bts(&fixture->program, i, &fixture->bts);
	return &fixture->bts.bytes;
}

/* Returns whether the ring has overflowed. */
static bool execute(struct fixture *fixture, size_t count)
{
	byte_vector *bytes = encode(fixture, fixture->executed + count);
	bool overflows = bytes->count > RING_SIZE;

	vector_for_each(byte, bytes)
		fixture->bytes[fixture->head++ % RING_SIZE] = *byte;
	bytes->count = 0;
	fixture->executed += count;
	assert_ok(bkt_ring_read(fixture->ring, fixture->head,
				fixture->program.path.items[fixture->executed]));
	return overflows;
}

static struct bkt_instruction instruction_at(struct bkt_cursor *cursor)
{
	const struct bkt_instruction *instruction = NULL;

	assert_ok(bkt_cursor_instruction(cursor, &instruction));
	return *instruction;
}

/* Walks back from NUMBER along the path before index END, to a gap or the start. Counts them. */
static size_t walk_back(struct fixture *fixture, uint64_t number, size_t end)
{
	size_t count = 0;

	assert_ok(bkt_cursor_seek(fixture->cursor, number));
	for (bool moved = true; moved && !instruction_at(fixture->cursor).gap;) {
		struct bkt_instruction instruction = instruction_at(fixture->cursor);

		assert_true(++count <= end);
		assert_int_equal(instruction.address, fixture->program.path.items[end - count]);
		assert_memory_equal(instruction.bytes,
				    fixture->program.code +
					    (instruction.address - RANDOM_PROGRAM_BASE),
				    instruction.size);
		assert_ok(bkt_cursor_step(fixture->cursor, BKT_BACKWARD, BKT_INSTRUCTION, &moved));
	}
	return count;
}

static void check_ring(unsigned seed, enum bkt_format format, enum bkt_overflow on_overflow)
{
	bool restarts = on_overflow == BKT_OVERFLOW_RESTART;
	struct fixture fixture;

	fixture_init(&fixture, seed, format, on_overflow);
	while (fixture.head < 2 * RING_SIZE)
		assert_false(
			execute(&fixture, 1 + random_program_below(&fixture.program, FEW_INSNS)));

	size_t before = fixture.executed;
	assert_int_equal(bkt_trace_thread(fixture.trace, 0)->last, before);
	assert_int_equal(walk_back(&fixture, before, before), before);

	assert_true(execute(&fixture, RANDOM_PATH_LENGTH - FEW_INSNS - before));
	assert_false(execute(&fixture, FEW_INSNS));

	struct bkt_thread thread = *bkt_trace_thread(fixture.trace, 0);
	const struct bkt_instruction *instruction;
	assert_int_equal(thread.restarts, restarts);
	assert_int_equal(thread.gaps, !restarts);
	if (restarts)
		assert_error(bkt_cursor_instruction(fixture.cursor, &instruction), ESTALE,
			     "renumbered");

	size_t kept = walk_back(&fixture, thread.last, fixture.executed);
	assert_true(kept > FEW_INSNS + LEAST_KEPT);
	assert_int_equal(thread.last, restarts ? kept : before + 1 + kept);
	if (!restarts)
		assert_int_equal(walk_back(&fixture, before, before), before);
	fixture_deinit(&fixture);
}

static void check_rings(enum bkt_format format)
{
	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		check_ring(seed, format, BKT_OVERFLOW_RESTART);
		check_ring(seed, format, BKT_OVERFLOW_GAP);
	}
}

static void bts_is_stitched_until_it_overflows(void **state)
{
	check_rings(BKT_FORMAT_BTS);
}

static void pt_is_stitched_until_it_overflows(void **state)
{
#ifndef HAVE_LIBIPT
	skip();
#endif
	check_rings(BKT_FORMAT_PT);
}

static void fixture_init_whole(struct fixture *fixture)
{
	fixture_init(fixture, 1, BKT_FORMAT_BTS, BKT_OVERFLOW_RESTART);
	while (fixture->executed < MANY_INSNS)
		assert_false(execute(fixture, FEW_INSNS));
}

static void a_search_stops_at_every_visit(void **state)
{
	struct fixture fixture;
	bool moved = false;

	fixture_init_whole(&fixture);

	const uint64_t *path = fixture.program.path.items;
	uint64_t wanted = path[MANY_INSNS / 2];
	uint64_t last_visit = 0;
	for (uint64_t number = 2; number <= MANY_INSNS; number++) {
		if (path[number - 1] != wanted)
			continue;
		assert_ok(bkt_cursor_find(fixture.cursor, BKT_FORWARD, wanted, wanted + 1, &moved));
		assert_int_equal(instruction_at(fixture.cursor).number, number);
		last_visit = number;
	}
	assert_ok(bkt_cursor_find(fixture.cursor, BKT_FORWARD, wanted, wanted + 1, &moved));
	assert_false(moved);
	assert_int_equal(instruction_at(fixture.cursor).number, last_visit);

	assert_ok(bkt_cursor_find(fixture.cursor, BKT_BACKWARD, 0, UINT64_MAX, &moved));
	assert_int_equal(instruction_at(fixture.cursor).number, last_visit - 1);
	fixture_deinit(&fixture);
}

static void segments_cover_the_history_both_ways(void **state)
{
	const struct bkt_segment *segment = NULL;
	AUTO_VECTOR u64_vector starts = { 0 };
	struct fixture fixture;
	uint64_t next = 1;
	bool moved = true;

	fixture_init_whole(&fixture);
	while (moved) {
		assert_ok(bkt_cursor_segment(fixture.cursor, &segment));
		assert_int_equal(segment->first, next);
		assert_ok(vector_push(&starts, next));
		next = segment->last + 1;
		assert_ok(bkt_cursor_step(fixture.cursor, BKT_FORWARD, BKT_SEGMENT, &moved));
	}
	assert_int_equal(next, MANY_INSNS + 1);
	assert_true(starts.count > 1);
	while (starts.count) {
		assert_int_equal(instruction_at(fixture.cursor).number,
				 starts.items[--starts.count]);
		assert_ok(bkt_cursor_step(fixture.cursor, BKT_BACKWARD, BKT_SEGMENT, &moved));
		assert_int_equal(moved, starts.count > 0);
	}
	fixture_deinit(&fixture);
}

/* Another random program is put where the first was, and the thread starts on it after a loss. */
static void check_new_code(enum bkt_format format)
{
	struct fixture fixture;

	fixture_init(&fixture, 1, format, BKT_OVERFLOW_GAP);
	execute(&fixture, FEW_INSNS);

	struct random_program old = fixture.program;
	random_program_init(&fixture.program, 2);
	fixture.executed = 0;
	assert_ok(bkt_trace_add_code(fixture.trace, "program", fixture.program.code,
				     sizeof(fixture.program.code), RANDOM_PROGRAM_BASE));
	assert_true(execute(&fixture, RANDOM_PATH_LENGTH));

	struct bkt_thread thread = *bkt_trace_thread(fixture.trace, 0);
	assert_int_equal(thread.gaps, 1);
	assert_true(walk_back(&fixture, thread.last, RANDOM_PATH_LENGTH) > LEAST_KEPT);
	random_program_deinit(&fixture.program);
	fixture.program = old;
	assert_int_equal(walk_back(&fixture, FEW_INSNS, FEW_INSNS), FEW_INSNS);
	fixture_deinit(&fixture);
}

static void old_history_keeps_the_code_that_it_ran(void **state)
{
	check_new_code(BKT_FORMAT_BTS);
#ifdef HAVE_LIBIPT
	check_new_code(BKT_FORMAT_PT);
#endif
}

extern const char __executable_start[];

static void an_elf_file_gives_code_and_names(void **state)
{
	uint64_t start = (uintptr_t)an_elf_file_gives_code_and_names;
	const struct bkt_frame *frame = NULL;
	struct fixture fixture;
	struct insn first;

#ifndef __x86_64__
	skip();
#endif
	fixture_init(&fixture, 1, BKT_FORMAT_BTS, BKT_OVERFLOW_RESTART);
	assert_ok(
		bkt_trace_add_elf(fixture.trace, "/proc/self/exe", (uintptr_t)__executable_start));
	assert_true(insn_decode(ISA_X86_64, start, (const uint8_t *)start, MAX_INSN_SIZE, &first));

	struct bkt_ring_options options = options_for(&fixture, BKT_OVERFLOW_RESTART);
	struct bkt_cursor *cursor = NULL;
	struct bkt_ring *ring = NULL;
	assert_ok(bkt_trace_add_ring(fixture.trace, &options, &ring));
	assert_ok(bkt_ring_read(ring, 0, start));
	assert_ok(bkt_ring_read(ring, 0, start + first.size));
	assert_ok(bkt_cursor_create(fixture.trace, 2, &cursor));
	assert_memory_equal(instruction_at(cursor).bytes, (const void *)start, first.size);
	assert_ok(bkt_cursor_frame(cursor, 0, &frame));
	assert_string_equal(frame->function, __func__);
	assert_string_equal(frame->module, "/proc/self/exe");
	assert_ok(bkt_cursor_frame(cursor, SIZE_MAX, &frame));
	assert_null(frame);
	bkt_cursor_destroy(cursor);
	fixture_deinit(&fixture);
}

static void mistakes_are_refused(void **state)
{
	const struct bkt_instruction *instruction;
	struct bkt_cursor *cursor;
	struct bkt_trace *trace;
	struct bkt_ring *ring;
	struct fixture fixture;
	bool moved = true;

	fixture_init(&fixture, 1, BKT_FORMAT_BTS, BKT_OVERFLOW_RESTART);
	assert_error(bkt_cursor_instruction(fixture.cursor, &instruction), EINVAL, "has no instr");
	assert_ok(bkt_cursor_find(fixture.cursor, BKT_FORWARD, 0, UINT64_MAX, &moved));
	assert_false(moved);
	assert_error(bkt_cursor_create(fixture.trace, 2, &cursor), EINVAL, "no thread 2");
	assert_error(bkt_trace_open("/no/such", NULL, &trace), ENOENT, "/no/such");
	assert_error(bkt_trace_add_code(fixture.trace, "top", "ab", 2, UINT64_MAX), EINVAL, "top");

	execute(&fixture, FEW_INSNS);
	assert_error(bkt_ring_read(fixture.ring, 0, 0), EINVAL, "went back");
	assert_error(bkt_ring_read(fixture.ring, fixture.head + 1, 0), EINVAL, "within a BTS");
	assert_error(bkt_cursor_seek(fixture.cursor, FEW_INSNS + 1), EINVAL, "not in the");
	assert_error(bkt_cursor_step(fixture.cursor, 0, BKT_SEGMENT, &moved), EINVAL, "direction");

	struct {
		struct bkt_ring_options known;
		uint64_t later;
	} options = { options_for(&fixture, BKT_OVERFLOW_GAP), .later = 1 };
	options.known.options_size = 0;
	assert_error(bkt_trace_add_ring(fixture.trace, &options.known, &ring), EINVAL, "size");
	options.known.options_size = sizeof(options);
	assert_error(bkt_trace_add_ring(fixture.trace, &options.known, &ring), ENOTSUP, "later");
	assert_null(bkt_trace_thread(fixture.trace, 1));
	options.later = 0;
	assert_ok(bkt_trace_add_ring(fixture.trace, &options.known, &ring));
	assert_int_equal(bkt_trace_thread(fixture.trace, 1)->id, 2);
	fixture_deinit(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bts_is_stitched_until_it_overflows),
		cmocka_unit_test(pt_is_stitched_until_it_overflows),
		cmocka_unit_test(a_search_stops_at_every_visit),
		cmocka_unit_test(segments_cover_the_history_both_ways),
		cmocka_unit_test(old_history_keeps_the_code_that_it_ran),
		cmocka_unit_test(an_elf_file_gives_code_and_names),
		cmocka_unit_test(mistakes_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

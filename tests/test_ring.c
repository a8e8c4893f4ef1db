/* The ring reader and the raw trace, on the simulated PMUs, against what a random program did. */
#include "tests/unit.h"

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/open.h"
#include "tests/ring_fixture.h"

enum {
	OTHER_TID = 8,
	SMALL_RING = 4096,
	SEEDS = 60,
	INTERVALS = 40,
	MAX_TESTS = 8,
	OVERRUN = 100000, /* Instructions whose trace no small ring holds. */
	SLICE = 30,
	SLICES = 4,
	NEAR = 256,
	RECORD_RING_PAGES = 9,
};

static void shake_up(struct fixture *fixture)
{
	fixture->ring_size = SMALL_RING << below(4);
	fixture->drains = chance(2);
	fixture->slice = chance(4) ? 0 : 4U << below(10);
	fixture->lag = chance(4) ? 0 : 1U << below(14);
	fixture->is_steady = chance(4);
	sim_machine.has_fixed_trace_ids = chance(2);
	sim_machine.etr_size = chance(2) ? 0 : SMALL_RING << below(5);
	sim_machine.unreachable_cpus = chance(4);
	sim_machine.cpus_with_errata = chance(2) ? 0 : below(1U << SIM_CPUS);
	sim_machine.disables_promptly = chance(2);
	fixture->sleeps = chance(2);
}

static void test_history_holds_only_what_ran(void **state)
{
	const char *wanted = getenv("BACKTRAIL_RING_SEEDS");
	unsigned seeds = wanted ? (unsigned)strtoul(wanted, NULL, 0) : SEEDS;
	size_t restarts = 0;
	size_t gaps = 0;

	for (unsigned seed = 1; seed <= seeds; seed++) {
		struct fixture fixture;
		struct runner runner;

		if (wanted)
			print_message("seed %u\n", seed);
		fixture_init(&fixture, *state, seed);
		shake_up(&fixture);
		runner_init(&runner, &fixture, TID);
		for (size_t i = 0; i < INTERVALS; i++) {
			for (unsigned steps = below(3); steps; steps--)
				runner_step(&runner);
			runner_run(&runner, below(1U << below(16)));
			if (chance(4))
				runner_check(&runner);
			fixture.drains ^= chance(INTERVALS);
		}
		runner_check(&runner);
		assert_int_equal(sim_machine.warnings, 0);
		restarts += runner.restarts;
		gaps += runner.gaps;
		runner_deinit(&runner);
		fixture_deinit(&fixture);
	}
	assert_true(restarts > 0 && gaps > 0);
}

static void test_what_fits_is_stitched_whole(void **state)
{
	for (int drains = 0; drains <= 1; drains++) {
		struct fixture fixture;
		struct runner runner;

		fixture_init(&fixture, *state, 1);
		fixture.drains = drains;
		fixture.slice = 50;
		fixture.ring_size = 16 * SMALL_RING;
		runner_init(&runner, &fixture, TID);
		/* In all, this is several laps; a TRBE loses a little at the end of each. */
		for (size_t i = 0; i < (sim_machine.sink == SIM_TRBE ? 10 : 300); i++) {
			runner_step(&runner);
			runner_run(&runner, below(1000));
			if (i % 4 == 0)
				runner_check(&runner);
		}
		runner_check(&runner);
		assert_int_equal(runner.kept, runner.truth.count);
		assert_int_equal(runner.restarts + runner.gaps, 0);
		runner_deinit(&runner);
		fixture_deinit(&fixture);
	}
}

static void run_slices(struct runner *runner, unsigned cpu)
{
	for (size_t i = 0; i < SLICES; i++) {
		runner_execute(runner, SLICE);
		runner_move(runner, cpu);
	}
	runner_execute(runner, SLICE);
}

/* The kernel's state after a loss depends on its version, the CPU, and when the thread slept. */
static void test_tracing_goes_on_after_an_overrun(void **state)
{
	for (unsigned variant = 0; variant < 8; variant++) {
		unsigned cpu = variant & 1;
		struct fixture fixture;
		struct runner runner;

		fixture_init(&fixture, *state, 1);
		sim_machine.disables_promptly = variant & 2;
		fixture.drains = fixture.sleeps = true;
		fixture.ring_size = SMALL_RING;
		fixture.lag = 0;
		runner_init(&runner, &fixture, TID);
		runner_resume(&runner);
		runner_move(&runner, cpu);
		runner_execute(&runner, OVERRUN);
		if (variant & 4 || sim_machine.sink == SIM_ETR || sim_machine.sink == SIM_SMB)
			run_slices(&runner, cpu);
		fixture.lag = 1;
		run_slices(&runner, cpu);
		runner_stop(&runner);
		runner_check(&runner);
		assert_true(runner.gaps > 0);
		assert_true(runner.newest >= SLICES * SLICE);
		runner_deinit(&runner);
		fixture_deinit(&fixture);
	}
}

/* The kernel gives it the sink when that is free, but turns it off at the end of that slice. */
static void test_tracing_goes_on_after_a_busy_sink(void **state)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		struct fixture fixture;
		struct runner first;
		struct runner second;

		fixture_init(&fixture, *state, 1);
		sim_machine.disables_promptly = variant & 1;
		fixture.drains = variant & 2;
		fixture.sleeps = true;
		runner_init(&first, &fixture, TID);
		runner_init(&second, &fixture, OTHER_TID);
		runner_resume(&first);
		runner_execute(&first, SLICE);
		runner_resume(&second);
		sim_schedule_out(OTHER_TID, 1);
		runner_execute(&second, SLICE);
		runner_stop(&first);
		run_slices(&second, 1);
		runner_stop(&second);
		runner_check(&second);
		assert_true(second.newest >= SLICES * SLICE - 1);
		runner_deinit(&first);
		runner_deinit(&second);
		fixture_deinit(&fixture);
	}
}

/* Only some of the cores have them, as in a phone. */
static void test_a_trbe_with_errata(void **state)
{
	for (size_t size = SMALL_RING; size <= LARGE_RING; size *= 16) {
		struct fixture fixture;
		struct runner runner;

		fixture_init(&fixture, *state, 1);
		sim_machine.cpus_with_errata = 1U << 1;
		fixture.ring_size = size;
		fixture.sleeps = true;
		runner_init(&runner, &fixture, TID);
		for (unsigned cpu = 0; cpu < SIM_CPUS; cpu++) {
			runner_resume(&runner);
			run_slices(&runner, cpu);
			runner_stop(&runner);
		}
		runner_check(&runner);
		assert_int_equal(runner.gaps, 0);
		assert_int_equal(runner.kept, runner.truth.count);

		/* It still keeps only the newest trace. */
		runner_resume(&runner);
		runner_move(&runner, 1);
		runner_execute(&runner, OVERRUN);
		runner_stop(&runner);
		runner_check(&runner);
		assert_int_equal(runner.restarts, size < LARGE_RING);
		assert_true(runner.kept > OVERRUN / 20);
		assert_int_equal(sim_machine.warnings, 0);
		runner_deinit(&runner);
		fixture_deinit(&fixture);
	}
}

static size_t tapped_bytes;

static void count_bytes(const uint8_t *bytes, size_t size)
{
	tapped_bytes += size;
}

static void finish_with_gaps(struct runner *runner, struct fixture *fixture, size_t gaps)
{
	runner_stop(runner);
	runner_check(runner);
	assert_int_equal(runner->gaps, gaps);
	runner_deinit(runner);
	fixture_deinit(fixture);
}

/* The thread is never scheduled out, so the driver sees the tail only at its own interrupts. */
static void test_a_prompt_reader_loses_nothing(void **state)
{
	const size_t laps = 3;

	for (size_t size = SMALL_RING; size <= 8 * SMALL_RING; size *= 8) {
		struct fixture fixture;
		struct runner runner;

		fixture_init(&fixture, *state, 1);
		fixture.drains = fixture.sleeps = true;
		fixture.ring_size = size;
		sim_machine.tap = count_bytes;
		tapped_bytes = 0;
		runner_init(&runner, &fixture, TID);
		runner_resume(&runner);
		while (tapped_bytes < laps * runner.ring.size)
			runner_execute(&runner, SLICE);
		finish_with_gaps(&runner, &fixture, 0);
	}
}

/* The thread is scheduled in when the ring is all but full, and must not write past the tail. */
static void test_unread_trace_is_not_overwritten(void **state)
{
	struct fixture fixture;
	struct runner runner;

	fixture_init(&fixture, *state, 1);
	fixture.drains = true;
	fixture.ring_size = 8 * SMALL_RING;
	fixture.lag = 0;
	sim_machine.tap = count_bytes;
	tapped_bytes = 0;
	runner_init(&runner, &fixture, TID);
	runner_run(&runner, SLICE);
	runner_resume(&runner);
	for (size_t i = 0; i < OVERRUN && tapped_bytes < runner.ring.size - SMALL_RING / 2; i++)
		runner_execute(&runner, 1);
	runner_move(&runner, 1);
	runner_execute(&runner, OVERRUN / 4);
	finish_with_gaps(&runner, &fixture, 1);
}

/* The guest's addresses mean other code than the same ones in the thread that runs it. */
static void test_a_guest_is_not_traced(void **state)
{
	struct fixture fixture;
	struct runner runner;

	fixture_init(&fixture, *state, 1);
	runner_init(&runner, &fixture, TID);
	runner_resume(&runner);
	runner_execute(&runner, SLICE);
	runner_move(&runner, 0);

	const struct sim_insn *insn = &fixture.program[1].insn;
	sim_execute_in_guest(TID, insn, insn->address + insn->size);
	runner_execute(&runner, SLICE);
	finish_with_gaps(&runner, &fixture, 0);
}

/* Every length is tried, so the head also lands just where it was, among the same bytes. */
static void test_a_lap_is_never_stitched(void **state)
{
	struct fixture fixture;
	struct runner runner;
	size_t exact_laps = 0;

	fixture_init(&fixture, *state, 2);
	fixture.ring_size = SMALL_RING;
	fixture.is_steady = true;
	fixture.lag = 0;
	sim_machine.tap = count_bytes;
	runner_init(&runner, &fixture, TID);
	for (size_t length = 1, written = 0; written < SMALL_RING * 2 + 64;) {
		size_t restarts = runner.restarts;

		runner_run(&runner, 5);
		runner_check(&runner);
		tapped_bytes = 0;
		runner_run(&runner, length);
		written = tapped_bytes;
		runner_check(&runner);

		size_t lap = runner.ring.size - runner.ring.size % fixture.session.pmu->unit_size;
		exact_laps += written == lap;
		assert_true(written < lap || runner.restarts > restarts);
		assert_true(runner.kept > 0 && runner.gaps == 0);
		length += written + NEAR > lap && written < lap + NEAR ? 1 : 17;
	}
	assert_true(exact_laps > 0);
	runner_deinit(&runner);
	fixture_deinit(&fixture);
}

static void test_size_is_halved_until_it_fits(void **state)
{
	struct fixture fixture;
	struct ring ring;

	fixture_init(&fixture, *state, 1);
	sim_machine.lockable_pages = RECORD_RING_PAGES + 20;
	assert_ok(ring_init(&ring, &fixture.session, TID, LARGE_RING - 1, true));
	assert_int_equal(ring.size, 16 * getpagesize());
	ring_deinit(&ring);

	sim_machine.lockable_pages = RECORD_RING_PAGES;
	assert_fails(ring_init(&ring, &fixture.session, TID, LARGE_RING, true),
		     BKT_ERROR_UNSUPPORTED, "ulimit -l");
	fixture_deinit(&fixture);
}

static void test_threads_take_turns_at_a_shared_sink(void **state)
{
	struct fixture fixture;
	struct runner first;
	struct runner second;

	fixture_init(&fixture, *state, 1);
	runner_init(&first, &fixture, TID);
	runner_init(&second, &fixture, OTHER_TID);
	runner_resume(&first);
	runner_resume(&second);
	for (size_t turn = 0; turn < 10; turn++) {
		runner_execute(&first, 100);
		runner_execute(&second, 100);
	}
	runner_stop(&first);
	runner_execute(&second, 100);
	runner_stop(&second);

	runner_check(&first);
	runner_check(&second);
	assert_int_equal(first.kept, 1000);
	assert_int_equal(second.gaps, 1);
	assert_in_range(second.kept, 90, 101);
	runner_deinit(&first);
	runner_deinit(&second);
	fixture_deinit(&fixture);
}

/* The capture is written across the end of a ring, and must decode as its snapshot does. */
static void test_a_real_capture(void **state)
{
	AUTO_FREE char *directory =
		text_format("%s/../shared/traces/ete-ack", getenv("srcdir") ?: ".");
	AUTO_FREE char *path = text_format("%s/session1.bin", directory);
	AUTO_FREE char *capture = NULL;
	struct fixture fixture = { .ring_size = LARGE_RING };
	struct runner runner;
	size_t size;

	if (access(path, R_OK) != 0) {
		free(TAKE(directory));
		free(TAKE(path));
		skip();
	}
	assert_ok(file_read_all(path, LARGE_RING, &size, &capture));
	assert_ok(trace_open(directory, &(struct input_options){ 0 }, NULL, &fixture.trace));
	fixture_open_session(&fixture, *state);
	runner_init(&runner, &fixture, TID);
	fixture.ring_size = 2 * size;

	AUTO_VECTOR u64_vector saved = list_history(fixture.trace->threads.items[0]->history);
	if (saved.count < 1000)
		fail_at(__FILE__, __LINE__, "the snapshot is all but empty");
	fixture.program[0].insn.address = saved.items[0];
	for (size_t lap = 0; lap < 5; lap++) {
		runner_resume(&runner);
		sim_emit(TID, (const uint8_t *)capture, size);
		assert_ok(ring_finish(&runner.ring, &runner.raw));
		assert_ok(raw_trace_end(&runner.raw, END_UNKNOWN, 0));
		history_restart(runner.raw.thread->history);
		track_reset(runner.raw.track);

		AUTO_VECTOR u64_vector live = runner_read(&runner);
		assert_int_equal(live.count, saved.count);
		assert_memory_equal(live.items, saved.items, saved.count * sizeof(*saved.items));
	}
	runner_deinit(&runner);
	fixture_deinit(&fixture);
}

static int run_on(const char *name, const struct hardware *hardware)
{
	void *state = (void *)hardware;
	struct CMUnitTest tests[MAX_TESTS] = {
		cmocka_unit_test_prestate(test_history_holds_only_what_ran, state),
		cmocka_unit_test_prestate(test_what_fits_is_stitched_whole, state),
		cmocka_unit_test_prestate(test_size_is_halved_until_it_fits, state),
		cmocka_unit_test_prestate(test_tracing_goes_on_after_an_overrun, state),
	};
	size_t count = 4;

	if (hardware->pmu->head_wraps) {
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_a_lap_is_never_stitched, state);
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_a_prompt_reader_loses_nothing, state);
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_unread_trace_is_not_overwritten, state);
	}
	if (hardware->sink == SIM_TRBE) {
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_a_trbe_with_errata, state);
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_a_guest_is_not_traced, state);
	}
	if (hardware->sink == SIM_ETR) {
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_tracing_goes_on_after_a_busy_sink, state);
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_threads_take_turns_at_a_shared_sink, state);
		tests[count++] =
			(struct CMUnitTest)cmocka_unit_test_prestate(test_a_real_capture, state);
	}
	print_message("%s\n", name);
	return _cmocka_run_group_tests(name, tests, count, NULL, NULL);
}

int main(void)
{
	int failures = 0;

#ifdef __x86_64__
#ifdef HAVE_LIBIPT
	failures += run_on("PT", &(struct hardware){ &pt_pmu, ISA_X86_64 });
#endif
	failures += run_on("BTS", &(struct hardware){ &bts_pmu, ISA_X86_64 });
#endif
#ifdef HAVE_OPENCSD
	failures += run_on("ETR", &(struct hardware){ &etm_pmu, ISA_A64, SIM_ETR });
	failures += run_on("SMB", &(struct hardware){ &etm_pmu, ISA_A64, SIM_SMB });
	failures += run_on("TRBE", &(struct hardware){ &etm_pmu, ISA_A64, SIM_TRBE });
#endif
	return failures != 0;
}

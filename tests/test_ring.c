/* The ring reader and the journal, on the simulated PMUs, against what a random program did. */
#include "tests/unit.h"

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/open.h"
#include "replay/history/cursor.h"
#include "src/source/ring.h"
#include "testsuite/simulation/machine.h"

enum {
	TID = 7,
	OTHER_TID = 8,
	BASE = 0x400000,
	SLOTS = 96,
	SMALL_RING = 4096,
	LARGE_RING = 1 << 20,
	GAP = 0,
	SEEDS = 60,
	STRETCHES = 40,
	MAX_TESTS = 8,
	NEAR = 256,
	RECORD_RING_PAGES = 9,
};

/* These take the place of src/source/perf_calls.c. */

bool perf_read_number(const char *pmu, const char *name, int base, uint64_t *ret)
{
	AUTO_FREE char *path = text_format("%s/%s", pmu, name);
	char text[SIM_ATTRIBUTE_SIZE];

	if (!sim_attribute(path, text))
		return false;
	*ret = strtoull(text, NULL, base);
	return true;
}

int perf_open(const struct perf_event_attr *attr, pid_t tid)
{
	return sim_open(attr, tid);
}

void perf_close(int fd)
{
	sim_close(fd);
}

void *perf_map(int fd, size_t size, uint64_t offset, bool writable)
{
	return sim_map(fd, size, offset, writable);
}

void perf_unmap(void *address, size_t size)
{
	assert_true(sim_unmap(address));
}

void perf_switch(int fd, bool on)
{
	sim_switch(fd, on);
}

struct hardware {
	const struct pmu *pmu;
	enum isa isa;
	enum sim_sink sink;
};

struct slot {
	struct sim_insn insn;
	size_t target;
};

struct bench {
	struct trace *trace;
	struct record_settings settings;
	struct pmu_session session;
	struct module *unknown;
	struct slot slots[SLOTS];
	byte_vector code;
	size_t ring_size;
	bool drains;
	bool is_steady; /* The program makes the same choices on each turn of its loop. */
	unsigned slice; /* The odds against a move to another CPU, or 0 for none. */
	unsigned lag;   /* And those against the reader's being woken. */
};

struct runner {
	struct bench *bench;
	pid_t tid;
	struct journal journal;
	struct ring ring;
	size_t at;
	u64_vector truth;
	size_t restarts;
	size_t gaps;
	size_t kept;
};

static unsigned below(unsigned limit)
{
	return (unsigned)random() % limit;
}

static bool chance(unsigned odds)
{
	return odds && below(odds) == 0;
}

static void encode(struct bench *bench, const struct slot *slot)
{
	static const char *const x86[] = { [SIM_PLAIN] = "\x48\xff\xc0",
					   [SIM_CONDITIONAL] = "\x0f\x84",
					   [SIM_DIRECT] = "\xe9",
					   [SIM_INDIRECT] = "\xff\xe0",
					   [SIM_SYSCALL] = "\x0f\x05" };
	static const uint32_t a64[] = { [SIM_PLAIN] = 0xd503201f,
					[SIM_CONDITIONAL] = 0x54000000,
					[SIM_DIRECT] = 0x14000000,
					[SIM_INDIRECT] = 0xd61f0000,
					[SIM_SYSCALL] = 0xd4000001 };
	enum sim_kind kind = slot->insn.kind;
	uint32_t distance =
		(uint32_t)(bench->slots[slot->target].insn.address - slot->insn.address);
	uint32_t word = distance - slot->insn.size;

	if (bench->trace->isa == ISA_X86_64) {
		assert_ok(vector_append(&bench->code, x86[kind], strlen(x86[kind])));
		if (strlen(x86[kind]) == slot->insn.size)
			return;
	} else if (kind == SIM_CONDITIONAL) {
		word = a64[kind] | (distance >> 2 & 0x7ffff) << 5;
	} else {
		word = a64[kind] | (kind == SIM_DIRECT ? distance >> 2 : 0);
	}
	assert_ok(vector_append(&bench->code, &word, sizeof(word)));
}

/* Direct jumps go forwards, so every loop has a branch that is traced. */
static void make_program(struct bench *bench)
{
	static const enum sim_kind kinds[] = { SIM_PLAIN,       SIM_PLAIN,       SIM_PLAIN,
					       SIM_CONDITIONAL, SIM_CONDITIONAL, SIM_DIRECT,
					       SIM_INDIRECT,    SIM_INDIRECT };
	static const uint8_t x86_sizes[] = { [SIM_PLAIN] = 3,
					     [SIM_CONDITIONAL] = 6,
					     [SIM_DIRECT] = 5,
					     [SIM_INDIRECT] = 2,
					     [SIM_SYSCALL] = 2 };
	uint64_t address = BASE;
	struct module *module;
	mapping_id mapping;

	for (size_t i = 0; i < SLOTS; i++) {
		struct slot *slot = &bench->slots[i];
		enum sim_kind kind = i % 32 == 1 ? SIM_SYSCALL : kinds[below(ARRAY_SIZE(kinds))];

		if (i + 3 >= SLOTS)
			kind = SIM_INDIRECT;
		slot->insn = (struct sim_insn){ address, 4, kind };
		if (bench->trace->isa == ISA_X86_64)
			slot->insn.size = x86_sizes[kind];
		slot->target = kind == SIM_CONDITIONAL ? (i + 2 + below(SLOTS - 1)) % SLOTS
						       : (i + 2) % SLOTS;
		address += slot->insn.size;
	}
	for (size_t i = 0; i < SLOTS; i++)
		encode(bench, &bench->slots[i]);
	assert_ok(image_add_memory(bench->trace->image, "program", bench->code.items,
				   bench->code.count, &module));
	assert_ok(image_map(bench->trace->image, module, BASE, 0, &mapping));
	assert_ok(space_insert(&bench->trace->space,
			       (struct space_range){ BASE, address, mapping, true }));
}

static void open_session(struct bench *bench, const struct hardware *hardware)
{
	sim_machine = (struct sim_machine){ true, true, true, hardware->sink };
	assert_ok(image_add_generated(bench->trace->image, NULL, &bench->unknown));
	assert_ok(pmu_session_init(&bench->session, hardware->pmu, bench->trace, &bench->settings));
}

static void bench_init(struct bench *bench, const struct hardware *hardware, unsigned seed)
{
	srandom(seed);
	*bench = (struct bench){ .ring_size = LARGE_RING, .lag = 1 };
	assert_ok(trace_create(hardware->isa, NULL, &bench->trace));
	make_program(bench);
	open_session(bench, hardware);
}

static void bench_deinit(struct bench *bench)
{
	pmu_session_deinit(&bench->session);
	trace_destroy(bench->trace);
	vector_deinit(&bench->code);
}

static void runner_init(struct runner *runner, struct bench *bench, pid_t tid)
{
	struct trace_thread *thread;

	*runner = (struct runner){ .bench = bench, .tid = tid };
	assert_ok(trace_add_thread(bench->trace, 0, TID, tid, &thread));
	assert_ok(journal_init(&runner->journal, &bench->session, thread, bench->unknown));
}

static void runner_deinit(struct runner *runner)
{
	ring_deinit(&runner->ring);
	journal_deinit(&runner->journal);
	vector_deinit(&runner->truth);
}

static uint64_t pc_of(const struct runner *runner)
{
	return runner->bench->slots[runner->at].insn.address;
}

static const struct slot *advance(struct runner *runner)
{
	const struct bench *bench = runner->bench;
	const struct slot *slot = &bench->slots[runner->at];
	enum sim_kind kind = slot->insn.kind;

	assert_ok(vector_push(&runner->truth, slot->insn.address));
	if (kind == SIM_INDIRECT && !bench->is_steady)
		runner->at = below(SLOTS);
	else if (kind == SIM_INDIRECT || kind == SIM_DIRECT ||
		 (kind == SIM_CONDITIONAL && !bench->is_steady && chance(2)))
		runner->at = slot->target;
	else
		runner->at++;
	return slot;
}

static void single_step(struct runner *runner)
{
	const struct sim_insn *insn = &advance(runner)->insn;
	struct trace *trace = runner->bench->trace;
	struct run run = {
		.address = insn->address,
		.code = runner->bench->code.items + (insn->address - BASE),
		.sizes = &insn->size,
		.count = 1,
		.mapping = space_mapping_at(&trace->space, insn->address),
		.isa = trace->isa,
	};

	assert_ok(journal_add_run(&runner->journal, &run));
}

static void let_go(struct runner *runner)
{
	struct bench *bench = runner->bench;
	struct ring *ring = &runner->ring;

	if (!ring->bytes || ring->is_spent || ring->overwrites == bench->drains) {
		ring_deinit(ring);
		assert_ok(ring_init(ring, &bench->session, runner->tid, bench->ring_size,
				    !bench->drains));
	}
	runner->journal.limit = bench->drains ? 0 : ring->size;
	assert_ok(journal_begin(&runner->journal, pc_of(runner), &bench->trace->space));
	ring_start(ring);
}

static void run_freely(struct runner *runner, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct slot *slot = advance(runner);

		sim_execute(runner->tid, &slot->insn, pc_of(runner));
		if (chance(runner->bench->slice)) {
			sim_interrupt(runner->tid, pc_of(runner));
			sim_schedule_out(runner->tid, below(SIM_CPUS));
		}
		if (chance(runner->bench->lag))
			assert_ok(ring_serve(&runner->ring, &runner->journal));
	}
}

/* It is not scheduled out: the reader has to flush. */
static void stop(struct runner *runner)
{
	sim_interrupt(runner->tid, pc_of(runner));
	assert_ok(ring_finish(&runner->ring, &runner->journal));
	assert_ok(journal_end(&runner->journal, END_AT_PC, pc_of(runner)));
}

static void run_stretch(struct runner *runner, size_t count)
{
	let_go(runner);
	run_freely(runner, count);
	stop(runner);
}

static struct bkt_error *list_run(void *context, uint64_t number, const struct run *run)
{
	uint64_t address = run->address;

	for (size_t i = 0; i < run->count; address += run->sizes[i++])
		TRY(vector_push((u64_vector *)context, address));
	return NULL;
}

static struct bkt_error *list_mark(void *context, uint64_t number, const struct mark *mark)
{
	return mark->kind == MARK_GAP ? vector_push((u64_vector *)context, GAP) : NULL;
}

static u64_vector list_history(struct history *history)
{
	struct history_stats stats = history_stats(history);
	u64_vector listed = { 0 };
	struct history_visitor visitor = { list_run, list_mark, &listed };

	if (stats.end > stats.first)
		assert_ok(history_visit(history, stats.first, stats.end - 1, &visitor, NULL));
	return listed;
}

static u64_vector read_history(struct runner *runner)
{
	struct history *history = runner->journal.thread->history;

	if (journal_take_overflow(&runner->journal)) {
		history_restart(history);
		runner->restarts++;
	}
	assert_ok(journal_decode(&runner->journal));
	return list_history(history);
}

static bool ran_up_to(const u64_vector *truth, size_t end, const uint64_t *piece, size_t count)
{
	return end >= count &&
	       (!count || memcmp(truth->items + end - count, piece, count * sizeof(*piece)) == 0);
}

/*
 * What lies between gaps must have run without a break, and in that order. The last piece ends
 * where the thread stands; unless there was a restart, the first begins where it began.
 */
static void check(struct runner *runner)
{
	AUTO_VECTOR u64_vector listed = read_history(runner);
	size_t limit = runner->truth.count;

	runner->gaps = 0;
	runner->kept = listed.count;
	for (size_t end = listed.count;;) {
		size_t start = end;
		while (start && listed.items[start - 1] != GAP)
			start--;

		size_t count = end - start;
		bool is_last = end == listed.count;
		if (!start && !runner->restarts) {
			assert_true(is_last ? limit == count : limit >= count);
			limit = count;
		}
		while (!is_last && limit > count &&
		       !ran_up_to(&runner->truth, limit, listed.items + start, count))
			limit--;
		assert_true(ran_up_to(&runner->truth, limit, listed.items + start, count));
		if (!start)
			return;
		limit -= count;
		end = start - 1;
		runner->gaps++;
	}
}

static void shake_up(struct bench *bench)
{
	bench->ring_size = SMALL_RING << below(4);
	bench->drains = chance(2);
	bench->slice = chance(4) ? 0 : 4U << below(10);
	bench->lag = chance(4) ? 0 : 1U << below(14);
	bench->is_steady = chance(4);
	sim_machine.has_fixed_trace_ids = chance(2);
	sim_machine.etr_size = chance(2) ? 0 : SMALL_RING << below(5);
	sim_machine.unreachable_cpus = chance(4);
}

static void test_history_holds_only_what_ran(void **state)
{
	const char *wanted = getenv("BACKTRAIL_RING_SEEDS");
	unsigned seeds = wanted ? (unsigned)strtoul(wanted, NULL, 0) : SEEDS;
	size_t restarts = 0;
	size_t gaps = 0;

	for (unsigned seed = 1; seed <= seeds; seed++) {
		struct bench bench;
		struct runner runner;

		if (wanted)
			print_message("seed %u\n", seed);
		bench_init(&bench, *state, seed);
		shake_up(&bench);
		runner_init(&runner, &bench, TID);
		for (size_t i = 0; i < STRETCHES; i++) {
			for (unsigned steps = below(3); steps; steps--)
				single_step(&runner);
			run_stretch(&runner, below(1U << below(16)));
			if (chance(4))
				check(&runner);
			bench.drains ^= chance(STRETCHES);
		}
		check(&runner);
		restarts += runner.restarts;
		gaps += runner.gaps;
		runner_deinit(&runner);
		bench_deinit(&bench);
	}
	assert_true(restarts > 0 && gaps > 0);
}

static void test_what_fits_is_stitched_whole(void **state)
{
	for (int drains = 0; drains <= 1; drains++) {
		struct bench bench;
		struct runner runner;

		bench_init(&bench, *state, 1);
		bench.drains = drains;
		bench.slice = 50;
		bench.ring_size = 16 * SMALL_RING;
		runner_init(&runner, &bench, TID);
		/* In all, this is several laps; a TRBE loses a little at the end of each. */
		for (size_t i = 0; i < (sim_machine.sink == SIM_TRBE ? 10 : 300); i++) {
			single_step(&runner);
			run_stretch(&runner, below(1000));
			if (i % 4 == 0)
				check(&runner);
		}
		check(&runner);
		assert_int_equal(runner.kept, runner.truth.count);
		assert_int_equal(runner.restarts + runner.gaps, 0);
		runner_deinit(&runner);
		bench_deinit(&bench);
	}
}

static size_t tapped_bytes;

static void count_bytes(const uint8_t *bytes, size_t size)
{
	tapped_bytes += size;
}

/* Every length is tried, so the head also lands just where it was, among the same bytes. */
static void test_a_lap_is_never_stitched(void **state)
{
	struct bench bench;
	struct runner runner;
	size_t exact_laps = 0;

	bench_init(&bench, *state, 2);
	bench.ring_size = SMALL_RING;
	bench.is_steady = true;
	bench.lag = 0;
	sim_machine.tap = count_bytes;
	runner_init(&runner, &bench, TID);
	for (size_t length = 1, written = 0; written < SMALL_RING * 2 + 64;) {
		size_t restarts = runner.restarts;

		run_stretch(&runner, 5);
		check(&runner);
		tapped_bytes = 0;
		run_stretch(&runner, length);
		written = tapped_bytes;
		check(&runner);

		size_t lap = runner.ring.size - runner.ring.size % bench.session.pmu->unit_size;
		exact_laps += written == lap;
		assert_true(written < lap || runner.restarts > restarts);
		assert_true(runner.kept > 0 && runner.gaps == 0);
		length += written + NEAR > lap && written < lap + NEAR ? 1 : 17;
	}
	assert_true(exact_laps > 0);
	runner_deinit(&runner);
	bench_deinit(&bench);
}

static void test_size_is_halved_until_it_fits(void **state)
{
	struct bench bench;
	struct ring ring;

	bench_init(&bench, *state, 1);
	sim_machine.lockable_pages = RECORD_RING_PAGES + 20;
	assert_ok(ring_init(&ring, &bench.session, TID, LARGE_RING - 1, true));
	assert_int_equal(ring.size, 16 * getpagesize());
	ring_deinit(&ring);

	sim_machine.lockable_pages = RECORD_RING_PAGES;
	assert_fails(ring_init(&ring, &bench.session, TID, LARGE_RING, true), BKT_ERROR_UNSUPPORTED,
		     "ulimit -l");
	bench_deinit(&bench);
}

static void test_threads_take_turns_at_a_shared_sink(void **state)
{
	struct bench bench;
	struct runner first;
	struct runner second;

	bench_init(&bench, *state, 1);
	runner_init(&first, &bench, TID);
	runner_init(&second, &bench, OTHER_TID);
	let_go(&first);
	let_go(&second);
	for (size_t turn = 0; turn < 10; turn++) {
		run_freely(&first, 100);
		run_freely(&second, 100);
	}
	stop(&first);
	run_freely(&second, 100);
	stop(&second);

	check(&first);
	check(&second);
	assert_int_equal(first.kept, 1000);
	assert_int_equal(second.gaps, 1);
	assert_in_range(second.kept, 90, 101);
	runner_deinit(&first);
	runner_deinit(&second);
	bench_deinit(&bench);
}

/* The capture is written across the end of a ring, and must decode as its snapshot does. */
static void test_a_real_capture(void **state)
{
	AUTO_FREE char *directory =
		text_format("%s/../shared/traces/ete-ack", getenv("srcdir") ?: ".");
	AUTO_FREE char *path = text_format("%s/session1.bin", directory);
	AUTO_FREE char *capture = NULL;
	struct bench bench = { .ring_size = LARGE_RING };
	struct runner runner;
	size_t size;

	if (access(path, R_OK) != 0) {
		free(TAKE(directory));
		free(TAKE(path));
		skip();
	}
	assert_ok(file_read_all(path, LARGE_RING, &size, &capture));
	assert_ok(trace_open(directory, &(struct input_options){ 0 }, NULL, &bench.trace));
	open_session(&bench, *state);
	runner_init(&runner, &bench, TID);
	bench.ring_size = 2 * size;

	AUTO_VECTOR u64_vector saved = list_history(bench.trace->threads.items[0]->history);
	assert_true(saved.count > 1000);
	bench.slots[0].insn.address = saved.items[0];
	for (size_t lap = 0; lap < 5; lap++) {
		let_go(&runner);
		sim_emit(TID, (const uint8_t *)capture, size);
		assert_ok(ring_finish(&runner.ring, &runner.journal));
		assert_ok(journal_end(&runner.journal, END_UNKNOWN, 0));
		history_restart(runner.journal.thread->history);
		track_reset(runner.journal.track);

		AUTO_VECTOR u64_vector live = read_history(&runner);
		assert_int_equal(live.count, saved.count);
		assert_memory_equal(live.items, saved.items, saved.count * sizeof(*saved.items));
	}
	runner_deinit(&runner);
	bench_deinit(&bench);
}

static int run_on(const char *name, const struct hardware *hardware)
{
	void *state = (void *)hardware;
	struct CMUnitTest tests[MAX_TESTS] = {
		cmocka_unit_test_prestate(test_history_holds_only_what_ran, state),
		cmocka_unit_test_prestate(test_what_fits_is_stitched_whole, state),
		cmocka_unit_test_prestate(test_size_is_halved_until_it_fits, state),
	};
	size_t count = 3;

	if (hardware->pmu->head_wraps)
		tests[count++] = (struct CMUnitTest)cmocka_unit_test_prestate(
			test_a_lap_is_never_stitched, state);
	if (hardware->sink == SIM_ETR) {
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
	failures += run_on("TRBE", &(struct hardware){ &etm_pmu, ISA_A64, SIM_TRBE });
#endif
	return failures != 0;
}

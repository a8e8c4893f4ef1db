#include "tests/ring_fixture.h"

#include <sys/eventfd.h>

#include "replay/base/text.h"
#include "replay/history/query/addresses.h"
#include "tests/unit.h"

enum {
	BASE = 0x400000,
};

/* These take the place of src/source/hardware/perf_calls.c. */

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

unsigned below(unsigned limit)
{
	return (unsigned)random() % limit;
}

bool chance(unsigned odds)
{
	return odds && below(odds) == 0;
}

static void encode(struct fixture *fixture, const struct program_insn *entry)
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
	enum sim_kind kind = entry->insn.kind;
	uint32_t distance =
		(uint32_t)(fixture->program[entry->target].insn.address - entry->insn.address);
	uint32_t word = distance - entry->insn.size;

	if (fixture->trace->isa == ISA_X86_64) {
		assert_ok(vector_append(&fixture->code, x86[kind], strlen(x86[kind])));
		if (strlen(x86[kind]) == entry->insn.size)
			return;
	} else if (kind == SIM_CONDITIONAL) {
		word = a64[kind] | (distance >> 2 & 0x7ffff) << 5;
	} else {
		word = a64[kind] | (kind == SIM_DIRECT ? distance >> 2 : 0);
	}
	assert_ok(vector_append(&fixture->code, &word, sizeof(word)));
}

/* Direct jumps go forwards, so every loop has a branch that is traced. */
static void make_program(struct fixture *fixture)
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

	for (size_t i = 0; i < PROGRAM_LENGTH; i++) {
		struct program_insn *entry = &fixture->program[i];
		enum sim_kind kind = i % 32 == 1 ? SIM_SYSCALL : kinds[below(ARRAY_SIZE(kinds))];

		if (i + 3 >= PROGRAM_LENGTH)
			kind = SIM_INDIRECT;
		entry->insn = (struct sim_insn){ address, 4, kind };
		if (fixture->trace->isa == ISA_X86_64)
			entry->insn.size = x86_sizes[kind];
		entry->target = kind == SIM_CONDITIONAL
					? (i + 2 + below(PROGRAM_LENGTH - 1)) % PROGRAM_LENGTH
					: (i + 2) % PROGRAM_LENGTH;
		address += entry->insn.size;
	}
	for (size_t i = 0; i < PROGRAM_LENGTH; i++)
		encode(fixture, &fixture->program[i]);
	assert_ok(image_add_memory(fixture->trace->image, "program", fixture->code.items,
				   fixture->code.count, &module));
	assert_ok(image_map(fixture->trace->image, module, BASE, 0, &mapping));
	assert_ok(space_insert(&fixture->trace->space,
			       (struct space_range){ BASE, address, mapping, true }));
}

void fixture_open_session(struct fixture *fixture, const struct hardware *hardware)
{
	sim_reboot();
	sim_machine = (struct sim_machine){ true, true, true, hardware->sink };
	assert_ok(image_add_generated(fixture->trace->image, NULL, &fixture->unknown));
	assert_ok(pmu_session_init(&fixture->session, hardware->pmu, fixture->trace,
				   &fixture->settings));
}

void fixture_init(struct fixture *fixture, const struct hardware *hardware, unsigned seed)
{
	srandom(seed);
	*fixture = (struct fixture){ .ring_size = LARGE_RING, .lag = 1 };
	assert_ok(trace_create(hardware->isa, NULL, &fixture->trace));
	make_program(fixture);
	fixture_open_session(fixture, hardware);
}

void fixture_deinit(struct fixture *fixture)
{
	pmu_session_deinit(&fixture->session);
	trace_destroy(fixture->trace);
	vector_deinit(&fixture->code);
}

void runner_init(struct runner *runner, struct fixture *fixture, pid_t tid)
{
	struct trace_thread *thread;

	*runner = (struct runner){ .fixture = fixture, .tid = tid };
	assert_ok(trace_add_thread(fixture->trace, 0, TID, tid, &thread));
	assert_ok(raw_trace_init(&runner->raw, &fixture->session, thread, fixture->unknown));
}

void runner_deinit(struct runner *runner)
{
	ring_deinit(&runner->ring);
	raw_trace_deinit(&runner->raw);
	vector_deinit(&runner->truth);
}

static uint64_t pc_of(const struct runner *runner)
{
	return runner->fixture->program[runner->at].insn.address;
}

static const struct program_insn *advance(struct runner *runner)
{
	const struct fixture *fixture = runner->fixture;
	const struct program_insn *entry = &fixture->program[runner->at];
	enum sim_kind kind = entry->insn.kind;

	assert_ok(vector_push(&runner->truth, entry->insn.address));
	if (kind == SIM_INDIRECT && !fixture->is_steady)
		runner->at = below(PROGRAM_LENGTH);
	else if (kind == SIM_INDIRECT || kind == SIM_DIRECT ||
		 (kind == SIM_CONDITIONAL && !fixture->is_steady && chance(2)))
		runner->at = entry->target;
	else
		runner->at++;
	return entry;
}

void runner_step(struct runner *runner)
{
	const struct sim_insn *insn = &advance(runner)->insn;
	struct trace *trace = runner->fixture->trace;
	struct run run = {
		.address = insn->address,
		.code = runner->fixture->code.items + (insn->address - BASE),
		.sizes = &insn->size,
		.count = 1,
		.mapping = space_mapping_at(&trace->space, insn->address),
		.isa = trace->isa,
	};

	assert_ok(raw_trace_add_run(&runner->raw, &run));
}

void runner_resume(struct runner *runner)
{
	struct fixture *fixture = runner->fixture;
	struct ring *ring = &runner->ring;

	if (!ring_is_fit(ring, !fixture->drains)) {
		ring_deinit(ring);
		assert_ok(ring_init(ring, &fixture->session, runner->tid, fixture->ring_size,
				    !fixture->drains));
	}
	runner->raw.limit = fixture->drains ? 0 : ring->size;
	assert_ok(raw_trace_begin(&runner->raw, pc_of(runner), &fixture->trace->space));
	ring_start(ring);
}

static bool is_woken(const struct runner *runner)
{
	eventfd_t count;

	return chance(runner->fixture->lag) &&
	       (!runner->fixture->sleeps || eventfd_read(runner->ring.event.fd, &count) == 0);
}

void runner_execute(struct runner *runner, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct program_insn *entry = advance(runner);

		sim_execute(runner->tid, &entry->insn, pc_of(runner));
		if (chance(runner->fixture->slice))
			runner_move(runner, below(SIM_CPUS));
		if (is_woken(runner))
			assert_ok(ring_serve(&runner->ring, &runner->raw));
	}
}

void runner_move(struct runner *runner, unsigned cpu)
{
	sim_interrupt(runner->tid, pc_of(runner));
	sim_schedule_out(runner->tid, cpu);
}

/* It is not scheduled out: the reader has to flush. */
void runner_stop(struct runner *runner)
{
	sim_interrupt(runner->tid, pc_of(runner));
	assert_ok(ring_finish(&runner->ring, &runner->raw));
	assert_ok(raw_trace_end(&runner->raw, END_AT_PC, pc_of(runner)));
}

void runner_run(struct runner *runner, size_t count)
{
	runner_resume(runner);
	runner_execute(runner, count);
	runner_stop(runner);
}

u64_vector list_history(struct history *history)
{
	u64_vector listed = { 0 };

	assert_ok(history_list_addresses(history, &listed));
	return listed;
}

u64_vector runner_read(struct runner *runner)
{
	struct history *history = runner->raw.thread->history;

	if (raw_trace_take_overflow(&runner->raw)) {
		history_restart(history);
		runner->restarts++;
	}
	assert_ok(raw_trace_decode(&runner->raw));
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
void runner_check(struct runner *runner)
{
	AUTO_VECTOR u64_vector listed = runner_read(runner);
	size_t limit = runner->truth.count;

	runner->gaps = 0;
	runner->kept = listed.count;
	for (size_t end = listed.count;;) {
		size_t start = end;
		while (start && listed.items[start - 1] != GAP_ADDRESS)
			start--;

		size_t count = end - start;
		bool is_last = end == listed.count;
		if (is_last)
			runner->newest = count;
		if (!start && !runner->restarts) {
			assert_true(is_last ? limit == count : limit >= count);
			limit = count;
		}
		while (count && !is_last && limit > count &&
		       !ran_up_to(&runner->truth, limit, listed.items + start, count))
			limit--;
		assert_true(!count ||
			    ran_up_to(&runner->truth, limit, listed.items + start, count));
		if (!start)
			return;
		limit -= count;
		end = start - 1;
		runner->gaps++;
	}
}

/*
 * Compares a program from testsuite/random_x86.py, under the software tracer, with its native run.
 *
 *	driver [-d | -f] [-t] PROG
 *
 * For each instruction in the code cache, it runs the program again from the start with a hardware
 * breakpoint there. The tracer must then make the thread native. The history says how many of the
 * program's instructions have run, and all state must be what it natively is after that many.
 *
 * -d drains the ring, -f has every block find it full, and -t has hot code translated again.
 * It prints three counts of different instructions: those of the cache that it has stopped at,
 * those of the program that this amounted to, and all that the program executes.
 */
#include <Zydis/Zydis.h>
#include <elf.h>
#include <err.h>
#include <inttypes.h>
#include <sys/ptrace.h>

#include "replay/base/hash_map.h"
#include "replay/history/query/cursor.h"
#include "src/process/host.h"
#include "src/target/live/live.h"
#include "src/translate/x86/x86.h"
#include "tests/differential/full_ring.h"
#include "tests/differential/killed.h"
#include "tests/differential/native_run.h"

enum {
	WARM_UP_PASSES = 10,
	/* An instruction may be reached in several ways. */
	STOPS_PER_PASS = 2,
	SMALL_RING_SIZE = 4096,
	DEBUG_ADDRESS = 0,
	DEBUG_CONTROL = 7,
	BREAK_ON_EXECUTION = 1,
};

typedef VECTOR(uint64_t) address_vector;

static struct {
	struct native_run native;
	struct trace *trace;
	struct live *live;
	struct live_thread *thread;
	int memory_fd;
	uint8_t first_xstate[MAX_XSTATE_SIZE];
	size_t xstate_size;

	uint64_t breakpoint;
	uint64_t history_end; /* What comes before it has been checked. */
	size_t executed;      /* In this pass. */
	size_t cache_stops;
	struct hash_map program_stops;
} state;

static _Noreturn void fail(const char *what)
{
	errx(EXIT_FAILURE, "%s after %zu instructions, at %#" PRIx64 ", from breakpoint %#" PRIx64,
	     what, state.executed, live_pc(state.live, state.thread), state.breakpoint);
}

static struct bkt_error *check_run(void *context, uint64_t number, const struct run *run)
{
	uint64_t address = run->address;

	for (size_t i = 0; i < run->count; address += run->sizes[i++]) {
		if (state.executed + 1 >= state.native.states.count ||
		    address != state.native.states.items[state.executed].regs.rip)
			fail("the history is wrong");
		state.executed++;
	}
	return NULL;
}

static struct bkt_error *check_mark(void *context, uint64_t number, const struct mark *mark)
{
	if (mark->kind == MARK_GAP)
		fail("the history has a gap");
	return NULL;
}

static void check_history(void)
{
	struct history_visitor visitor = { check_run, check_mark };

	must(live_record_fetch(state.live, state.thread));

	struct history *history = state.trace->threads.items[0]->history;
	struct history_stats stats = history_stats(history);
	uint64_t first = MAX(stats.first, state.history_end);
	if (stats.end > first)
		must(history_visit(history, first, stats.end - 1, &visitor, NULL));
	state.history_end = stats.end;
}

static void check_machine(void)
{
	static struct machine now;
	size_t size = sizeof(now.regs);

	must(live_get_regset(state.live, state.thread, NT_PRSTATUS, &now.regs, &size));
	size = sizeof(now.xstate);
	must(live_get_regset(state.live, state.thread, NT_X86_XSTATE, now.xstate, &size));
	read_regions(state.memory_fd, &state.native.writable, now.memory);
	if (!machine_equals(&state.native.states.items[state.executed], &now,
			    &state.native.writable))
		fail("the state is wrong");
}

static bool is_at(const struct user_regs_struct *regs, size_t executed)
{
	const struct user_regs_struct *native = &state.native.states.items[executed].regs;

	return regs->rip == native->rip && regs->rsp == native->rsp;
}

static bool is_direct_jump(size_t index)
{
	uint8_t opcode = 0;

	return pread(state.memory_fd, &opcode, sizeof(opcode),
		     (off_t)state.native.states.items[index].regs.rip) > 0 &&
	       (opcode == OPCODE_JMP || opcode == OPCODE_JMP_SHORT);
}

/*
 * The steps out of the cache may have run one more of the program's instructions, and with it any
 * jumps after it that a superblock follows, as those take no code.
 */
static void check_place_if_killed(void)
{
	struct user_regs_struct regs;
	size_t index = state.executed;

	if (!killed_take_registers(&regs))
		return;
	while (index && !is_at(&regs, index) && is_direct_jump(index - 1))
		index--;
	if (!is_at(&regs, index) && !(index && is_at(&regs, index - 1)))
		fail("the place of a killed thread would be wrong");
}

static struct live_event resume(enum resume_mode mode)
{
	struct live_event event;

	live_resume(state.live, state.thread, mode, 0);
	do
		must(live_wait(state.live, NULL, 0, -1, &event));
	while (event.kind == LIVE_NOTHING);
	if (!live_is_alive(state.live))
		errx(EXIT_FAILURE, "the program has ended");
	return event;
}

/* Returns whether the stop is at our breakpoint, and not at the end. */
static bool run_and_check(void)
{
	struct live_event event = resume(RESUME_CONTINUE);
	bool is_end = event.kind == LIVE_SIGNAL && event.value == SIGILL;

	check_history();
	check_machine();
	check_place_if_killed();
	if (is_end && state.executed + 1 != state.native.states.count)
		fail("SIGILL has come early");
	if (!is_end && event.kind == LIVE_SIGNAL && event.value != SIGTRAP)
		fail(strsignal(event.value));
	return !is_end;
}

static void set_debug_register(int index, uint64_t value)
{
	size_t offset = offsetof(struct user, u_debugreg) + index * sizeof(uint64_t);

	require(ptrace(PTRACE_POKEUSER, state.thread->tid, offset, value) == 0,
		"set a debug register");
}

/* The tracer knows nothing of it, and sees a SIGTRAP from the cache. 0 is never reached. */
static void set_breakpoint(uint64_t address)
{
	set_debug_register(DEBUG_ADDRESS, address);
}

/* Memory is written behind the tracer's back, as the program itself could. */
static void rewind_program(void)
{
	const struct machine *first = &state.native.states.items[0];

	must(live_set_regset(state.live, state.thread, NT_PRSTATUS, &first->regs,
			     sizeof(first->regs)));
	must(live_set_regset(state.live, state.thread, NT_X86_XSTATE, state.first_xstate,
			     state.xstate_size));
	write_regions(state.memory_fd, &state.native.writable, first->memory);
	state.executed = 0;
}

/* It goes on to the end, to show that the stops have done no harm. */
static void run_pass(uint64_t breakpoint)
{
	state.breakpoint = breakpoint;
	rewind_program();
	set_breakpoint(breakpoint);
	for (unsigned stops = 1; run_and_check(); stops++) {
		state.cache_stops += stops == 1;
		must(hash_map_put(&state.program_stops, live_pc(state.live, state.thread), true));
		if (stops == STOPS_PER_PASS)
			set_breakpoint(0);
	}
}

/* Space that is unused holds zeros. Data that looks like code only costs a pass. */
static void list_instructions(const uint8_t *code, struct region region, address_vector *ret)
{
	size_t size = region.end - region.start;
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t offset = 0; offset < size;) {
		if (!code[offset] ||
		    ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code + offset,
							      size - offset, &insn))) {
			offset++;
			continue;
		}
		must(vector_push(ret, region.start + offset));
		offset += insn.length;
	}
}

static void list_cache(address_vector *ret)
{
	AUTO_VECTOR region_vector arenas = { 0 };

	find_regions(live_pid(state.live), 'x', "memfd:backtrail", &arenas);
	vector_for_each(arena, &arenas) {
		ssize_t size = arena->end - arena->start;
		uint8_t *code = malloc(size);

		if (!code)
			errx(EXIT_BROKEN, "out of memory");
		require(pread(state.memory_fd, code, size, arena->start) == size,
			"read the code cache");
		list_instructions(code, *arena, ret);
		free(code);
	}
}

/* Writing to code makes the tracer drop its translations. */
static void drop_translations(const region_vector *code)
{
	vector_for_each(region, code) {
		size_t size = region->end - region->start;
		uint8_t *bytes = malloc(size);

		require(bytes && live_read_memory(state.live, region->start, bytes, size) == size,
			"read the program's code");
		must(live_write_memory(state.live, region->start, bytes, size));
		free(bytes);
	}
}

static void stop_everywhere(const char *program)
{
	AUTO_VECTOR address_vector runtime = { 0 };
	AUTO_VECTOR address_vector cache = { 0 };
	AUTO_VECTOR region_vector code = { 0 };

	list_cache(&runtime);
	for (unsigned i = 0; i < WARM_UP_PASSES; i++)
		run_pass(0);
	list_cache(&cache);
	vector_for_each(address, &cache)
		run_pass(*address);

	/* Most ways into the runtime are taken only while there is something to translate. */
	find_regions(live_pid(state.live), 'x', basename(program), &code);
	vector_for_each(address, &runtime) {
		drop_translations(&code);
		run_pass(*address);
	}
}

static void start(char **argv, const struct record_settings *settings)
{
	static struct observer observer;
	struct launch_options options = { .argv = argv, .fixed_addresses = true };

	must(trace_create(host.isa, &observer, &state.trace));
	must(live_launch(&options, state.trace, settings, &state.live));
	state.thread = live_thread_at(state.live, 0);
	state.memory_fd = open_memory(live_pid(state.live));
	resume(RESUME_STEP);
	state.xstate_size = sizeof(state.first_xstate);
	must(live_get_regset(state.live, state.thread, NT_X86_XSTATE, state.first_xstate,
			     &state.xstate_size));
	must(live_record_start(state.live, "soft"));
	set_breakpoint(0);
	set_debug_register(DEBUG_CONTROL, BREAK_ON_EXECUTION);
}

static size_t count_executed(void)
{
	struct hash_map addresses = { 0 };

	vector_for_each(machine, &state.native.states)
		must(hash_map_put(&addresses, machine->regs.rip, true));

	size_t count = addresses.count;
	hash_map_deinit(&addresses);
	return count;
}

int main(int argc, char **argv)
{
	struct record_settings settings;
	bool fills_ring = false;

	record_settings_init(&settings);
	settings.buffer_sizes[source_index("soft")] = SMALL_RING_SIZE;
	settings.soft_tuning = TUNING_NEVER;
	for (int option; (option = getopt(argc, argv, "dft")) != -1;) {
		if (option == 'd')
			settings.on_overflow = OVERFLOW_DRAIN;
		else if (option == 'f')
			fills_ring = true;
		else if (option == 't')
			settings.soft_tuning = TUNING_AT_EVERY_STOP;
		else
			return EXIT_BROKEN;
	}
	if (optind + 1 != argc)
		errx(EXIT_BROKEN, "usage: driver [-d | -f] [-t] PROG");

	native_run_init(&state.native, argv[optind]);
	start(argv + optind, &settings);
	if (fills_ring)
		full_ring_start(state.memory_fd);
	stop_everywhere(argv[optind]);
	if (fills_ring && !full_ring_has_worked())
		errx(EXIT_BROKEN, "no entry into the cache has been seen");
	printf("%zu %zu %zu\n", state.cache_stops, state.program_stops.count, count_executed());

	live_destroy(state.live);
	trace_destroy(state.trace);
	hash_map_deinit(&state.program_stops);
	native_run_deinit(&state.native);
	return EXIT_SUCCESS;
}

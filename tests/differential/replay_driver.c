/*
 * Drives the replayer for test_replayer.py.
 *
 *   replay_driver steps SEED TRAIL PROGRAM   compares it with single-stepping PROGRAM
 *   replay_driver orders SEED TRAIL          compares the same times, reached in different orders
 *   replay_driver confined PATH              has the replay process try to delete PATH
 */
#include <err.h>
#include <inttypes.h>
#include <sys/syscall.h>

#include "replay/format/open.h"
#include "src/replayer/replayer.h"
#include "src/replayer/sandbox/sandbox.h"
#include "tests/differential/native_run.h"

enum {
	THREAD = 1,
	RANDOM_SEEKS = 200,
	WATCHED_PLACES = 4,
	WATCHED_DATA = 192,
	SHORT_PROGRAM = 100, /* In such a one, all the data is watched. */
	SEARCHED_TIMES = 600,
	/* More than there are debug registers, at addresses that no program has. */
	DUMMY_WATCHES = MAX_WATCHPOINTS + 1,
	COMPARED_TIMES = 12,
	NEARBY_TIMES = 1 << 20,
	DIGESTED_SIZE = 1 << 20,
	GDB_RSP = 7,
	SYSCALL_BYTES = 0x050f,
	X87_POINTERS = 6,
	X87_POINTERS_END = 24,
	MXCSR_MASK = 28,
	SOFTWARE_BYTES = 464,
	SOFTWARE_BYTES_END = 512,
};

struct session {
	struct trace *trace;
	struct replayer *replayer;
	struct native_run native; /* Its first state is that at time 1. */
	uint64_t end;
};

static uint64_t random_below(uint64_t limit)
{
	return ((uint64_t)random() * RAND_MAX + random()) % (limit ?: 1);
}

static void seek(struct replayer *replayer, uint64_t time)
{
	struct value_loss loss;

	must(replayer_seek(replayer, time, &loss));
	if (loss.reason)
		errx(EXIT_FAILURE, "no values at time %" PRIu64 ": %s", time, loss.reason);
}

static struct user_regs_struct kernel_registers(const struct registers *general)
{
	const uint64_t *next = general->values;
	struct user_regs_struct regs = { 0 };
	unsigned long long *places[] = {
		&regs.rax, &regs.rbx, &regs.rcx, &regs.rdx,     &regs.rsi,     &regs.rdi, &regs.rbp,
		&regs.rsp, &regs.r8,  &regs.r9,  &regs.r10,     &regs.r11,     &regs.r12, &regs.r13,
		&regs.r14, &regs.r15, &regs.rip, &regs.eflags,  &regs.cs,      &regs.ss,  &regs.ds,
		&regs.es,  &regs.fs,  &regs.gs,  &regs.fs_base, &regs.gs_base,
	};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		*places[i] = *next++;
	return regs;
}

static void compare(struct session *session, uint64_t time, const char *how)
{
	const struct machine *native = &session->native.states.items[time - 1];
	static struct machine replayed;
	struct full_registers registers;
	uint8_t *memory = replayed.memory;

	must(replayer_registers(session->replayer, THREAD, &registers));
	replayed.regs = kernel_registers(&registers.general);
	memcpy(replayed.xstate, registers.xstate.bytes,
	       MIN(registers.xstate.size, sizeof(replayed.xstate)));
	/* These describe the processor, or where an instruction lay. */
	memcpy(replayed.xstate + X87_POINTERS, native->xstate + X87_POINTERS,
	       X87_POINTERS_END - X87_POINTERS);
	memcpy(replayed.xstate + MXCSR_MASK, native->xstate + MXCSR_MASK, sizeof(uint32_t));
	memcpy(replayed.xstate + SOFTWARE_BYTES, native->xstate + SOFTWARE_BYTES,
	       SOFTWARE_BYTES_END - SOFTWARE_BYTES);
	vector_for_each(region, &session->native.writable) {
		size_t size = region->end - region->start;

		if (replayer_read_memory(session->replayer, region->start, memory, size) != size)
			errx(EXIT_FAILURE, "memory is missing at time %" PRIu64, time);
		memory += size;
	}
	if (!machine_equals(native, &replayed, &session->native.writable))
		errx(EXIT_FAILURE, "that was at time %" PRIu64 ", %s", time, how);
}

static void seek_and_compare(struct session *session, uint64_t time, const char *how)
{
	seek(session->replayer, time);
	compare(session, time, how);
}

static uint64_t pc_at(const struct session *session, uint64_t time)
{
	return session->native.states.items[time - 1].regs.rip;
}

static bool is_syscall_at(struct session *session, uint64_t time)
{
	uint16_t code = 0;

	replayer_read_memory(session->replayer, pc_at(session, time), &code, sizeof(code));
	return code == SYSCALL_BYTES;
}

/* Away from the recording it does the same, up to a system call. Returns whether that was shown. */
static bool check_free_run(struct session *session, uint64_t start, bool single_step)
{
	uint64_t length = single_step ? 1 : 1 + random_below(RANDOM_SEEKS);
	uint64_t end = MIN(start + length, session->end);
	uint64_t breakpoint = pc_at(session, end);
	int signal;

	seek(session->replayer, start);
	if (!single_step) {
		for (end = start; pc_at(session, end) != breakpoint;)
			end++;
	}
	for (uint64_t time = start; time < end; time++) {
		if (is_syscall_at(session, time))
			return false;
	}
	must(replayer_run_freely(session->replayer, THREAD, single_step,
				 &(u64_vector){ &breakpoint, 1 }, &signal));
	/* It has come to one of the instructions that only an event stands for. */
	if (signal == SIGILL)
		return false;
	compare(session, end, "running freely");
	return true;
}

static struct watch_hit find(struct replayer *replayer, uint64_t start, uint64_t end,
			     enum direction direction, struct watchpoint watch, bool in_software)
{
	struct watchpoint watches[1 + DUMMY_WATCHES] = { watch };
	struct watch_hit hit;

	for (size_t i = 1; i <= DUMMY_WATCHES; i++)
		watches[i] = (struct watchpoint){ WATCH_WRITE, i * sizeof(uint64_t), 1 };
	must(replayer_find_access(replayer, start, end, direction, watches,
				  in_software ? ARRAY_SIZE(watches) : 1, &hit));
	if (hit.loss.reason)
		errx(EXIT_FAILURE, "%s", hit.loss.reason);
	return hit;
}

/* Sets a flag for each time after START, up to END, before which WATCH was hit. */
static size_t list_hits(struct session *session, uint64_t start, uint64_t end,
			enum direction direction, struct watchpoint watch, bool in_software,
			bool hits[SEARCHED_TIMES])
{
	size_t count = 0;

	for (uint64_t from = start, to = end;; count++) {
		struct watch_hit hit =
			find(session->replayer, from, to, direction, watch, in_software);

		if (!hit.found)
			return count;
		hits[hit.before - start] = true;
		if (direction == FORWARD)
			from = hit.after;
		else
			to = hit.before;
	}
}

static const uint8_t *native_bytes(const struct session *session, uint64_t time, uint64_t address)
{
	const uint8_t *memory = session->native.states.items[time - 1].memory;

	vector_for_each(region, &session->native.writable) {
		if (address >= region->start && address < region->end)
			return memory + (address - region->start);
		memory += region->end - region->start;
	}
	errx(EXIT_BROKEN, "%#" PRIx64 " is not writable", address);
}

/* The processor's debug registers are the truth for our own checks, and changed bytes for both. */
static size_t check_watchpoints(struct session *session, uint64_t address, uint64_t size)
{
	uint64_t start = 1 + random_below(session->end - MIN(session->end - 1, SEARCHED_TIMES));
	uint64_t end = MIN(start + SEARCHED_TIMES, session->end);
	struct watchpoint writes = { WATCH_WRITE, address, size };
	struct watchpoint reads = { WATCH_READ, address, size };
	struct watchpoint both = { WATCH_ACCESS, address, size };
	bool written[SEARCHED_TIMES] = { 0 };
	bool checked[SEARCHED_TIMES] = { 0 };
	bool accessed[SEARCHED_TIMES] = { 0 };
	bool read[SEARCHED_TIMES] = { 0 };

	size_t count = list_hits(session, start, end, FORWARD, writes, false, written);
	list_hits(session, start, end, BACKWARD, writes, true, checked);
	list_hits(session, start, end, BACKWARD, both, false, accessed);
	list_hits(session, start, end, FORWARD, reads, true, read);
	for (uint64_t time = start; time < end; time++) {
		size_t i = time - start;
		bool changed = memcmp(native_bytes(session, time, address),
				      native_bytes(session, time + 1, address), size) != 0;

		if ((changed && !written[i]) || written[i] != checked[i] ||
		    accessed[i] != (read[i] || written[i]))
			errx(EXIT_FAILURE,
			     "%" PRIu64 " bytes at %#" PRIx64 ", for the instruction at %#" PRIx64
			     ": changed %d, written %d or %d, read %d, accessed %d",
			     size, address, pc_at(session, time), changed, written[i], checked[i],
			     read[i], accessed[i]);
	}
	return count;
}

static void compare_with_steps(struct session *session, char *program)
{
	size_t free_runs = 0;
	size_t hits = 0;

	native_run_init(&session->native, program);
	if (session->native.states.count != session->end)
		errx(EXIT_FAILURE, "%zu instructions were stepped, and %" PRIu64 " recorded",
		     session->native.states.count, session->end);
	for (uint64_t time = 1; time <= session->end; time++)
		seek_and_compare(session, time, "going forward");
	for (uint64_t time = session->end, left = RANDOM_SEEKS; time && left; time--, left--)
		seek_and_compare(session, time, "going back");
	for (size_t i = 0; i < RANDOM_SEEKS; i++) {
		seek_and_compare(session, 1 + random_below(session->end), "at random");
		if (i % WATCHED_PLACES == 0)
			free_runs += check_free_run(session, 1 + random_below(session->end - 1),
						    random_below(2));
	}

	/* The program's data is what FS points at. */
	const struct user_regs_struct *last = &vector_last(&session->native.states)->regs;
	for (size_t i = 0; i < WATCHED_PLACES; i++) {
		uint64_t size = 1 + random_below(sizeof(uint64_t));

		hits += check_watchpoints(session,
					  i ? last->fs_base + random_below(WATCHED_DATA)
					    : last->rsp - 2 * sizeof(uint64_t),
					  size);
	}
	for (size_t at = 0; session->end < SHORT_PROGRAM && at < WATCHED_DATA;
	     at += sizeof(uint32_t))
		hits += check_watchpoints(session, last->fs_base + at, sizeof(uint32_t));
	printf("%" PRIu64 " %zu %zu\n", session->end, free_runs, hits);
	native_run_deinit(&session->native);
}

static uint64_t digest(struct session *session, uint64_t time)
{
	AUTO_VECTOR thread_position_vector threads = { 0 };
	static uint8_t bytes[DIGESTED_SIZE];
	uint64_t hash = 0;
	size_t count;

	seek(session->replayer, time);
	must(values_threads_at(session->trace->values, time, &threads));
	vector_for_each(thread, &threads) {
		struct full_registers registers;

		must(replayer_registers(session->replayer, thread->thread, &registers));
		hash = hash_bytes(&registers.general, sizeof(registers.general), hash);
		hash = hash_bytes(registers.xstate.bytes, registers.xstate.size, hash);
	}

	const struct memory_region *regions = replayer_regions(session->replayer, &count);
	for (const struct memory_region *region = regions; region < regions + count; region++) {
		size_t size = MIN(region->end - region->start, sizeof(bytes));

		if (!(region->flags & REGION_WRITABLE))
			continue;
		size = replayer_read_memory(session->replayer, region->end - size, bytes, size);
		hash = hash_bytes(bytes, size, hash);
	}
	return hash;
}

/* The word that a call has last written is usually busy. A search back must find the last write. */
static void check_last_write(struct session *session, uint64_t time)
{
	struct full_registers registers;
	struct turn turn;

	must(values_turn_at(session->trace->values, time, &turn));
	seek(session->replayer, time);
	must(replayer_registers(session->replayer, turn.thread, &registers));

	struct watchpoint watch = {
		WATCH_WRITE,
		align_down(registers.general.values[GDB_RSP], sizeof(uint64_t)) - sizeof(uint64_t),
		sizeof(uint64_t),
	};
	struct watch_hit last = find(session->replayer, 0, time, BACKWARD, watch, false);
	struct watch_hit next = find(session->replayer, last.before, time, FORWARD, watch, true);
	if (next.found != last.found || next.before != last.before ||
	    find(session->replayer, last.after, time, FORWARD, watch, false).found)
		errx(EXIT_FAILURE, "searches disagree on the last write before time %" PRIu64,
		     time);
}

static int compare_times(const void *left, const void *right)
{
	return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void start_afresh(struct session *session)
{
	replayer_destroy(session->replayer);
	must(replayer_create(session->trace, &session->replayer));
}

static void compare_orders(struct session *session)
{
	uint64_t times[COMPARED_TIMES];
	uint64_t digests[COMPARED_TIMES];

	for (size_t i = 0; i < COMPARED_TIMES; i++)
		times[i] = i % 2 ? times[i - 1] - random_below(MIN(times[i - 1] + 1, NEARBY_TIMES))
				 : random_below(session->end);
	qsort(times, COMPARED_TIMES, sizeof(*times), compare_times);
	for (size_t i = 0; i < COMPARED_TIMES; i++)
		digests[i] = digest(session, times[i]);
	start_afresh(session);
	for (size_t i = 2 * COMPARED_TIMES; i-- > 0;) {
		size_t index =
			i >= COMPARED_TIMES ? i - COMPARED_TIMES : random_below(COMPARED_TIMES);

		if (digest(session, times[index]) != digests[index])
			errx(EXIT_FAILURE, "the state at time %" PRIu64 " has changed",
			     times[index]);
	}
	start_afresh(session);
	check_last_write(session, times[COMPARED_TIMES - 1]);
	check_last_write(session, times[COMPARED_TIMES / 2]);
}

/* Prints the signal that the call gave, and what the process has. */
static void try_real_syscall(const char *path)
{
	struct sandbox *sandbox;
	char line[RECORDED_PAGE_SIZE];

	must(sandbox_create(&sandbox));
	memcpy(sandbox->shared + AREA_OPERATIONS, path, strlen(path) + 1);

	struct user_regs_struct *registers = task_edit_registers(sandbox->task);
	registers->rip = sandbox->address + replay_runtime_layout.syscall;
	registers->rax = SYS_unlink;
	registers->rdi = sandbox->address + AREA_OPERATIONS;
	sandbox_resume(sandbox);
	must(sandbox_await(sandbox));
	printf("%d %d\n", sandbox->process.pid, sandbox->task->siginfo.si_signo);
	fflush(stdout);
	/* The test looks at the process meanwhile, and may kill us. */
	while (fgets(line, sizeof(line), stdin))
		continue;
	sandbox_destroy(sandbox);
}

int main(int argc, char **argv)
{
	struct session session = { 0 };

	if (argc == 3 && strcmp(argv[1], "confined") == 0) {
		try_real_syscall(argv[2]);
		return EXIT_SUCCESS;
	}
	if (argc < 4)
		errx(EXIT_BROKEN, "see the top of replay_driver.c for the arguments");
	srandom(strtoul(argv[2], NULL, 0));
	must(trace_open(argv[3], NULL, NULL, &session.trace));
	must(replayer_create(session.trace, &session.replayer));
	session.end = values_end(session.trace->values).time;
	if (strcmp(argv[1], "steps") == 0)
		compare_with_steps(&session, argv[4]);
	else
		compare_orders(&session);
	replayer_destroy(session.replayer);
	trace_destroy(session.trace);
	return EXIT_SUCCESS;
}

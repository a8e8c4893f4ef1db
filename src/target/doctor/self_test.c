/* The program is a copy of our own process, so its addresses are the same each time. */
#include "src/target/doctor/self_test.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "replay/base/text.h"
#include "replay/history/query/addresses.h"
#include "src/process/host.h"
#include "src/process/procfs.h"
#include "src/source/hardware/raw_log.h"
#include "src/source/hardware/verdict.h"
#include "src/source/source.h"
#include "src/target/live/live.h"

#define NOINLINE __attribute__((noinline))

enum {
	/* Enough to overflow the smallest ring with the densest trace. */
	LONG_TURNS = 1200,
	SHORT_TURNS = 20,
	MULTIPLIER = 2654435761U,
	CHOICE_SHIFT = 13,
};

static volatile unsigned mixed;

NOINLINE static void multiply(void)
{
	mixed = mixed * MULTIPLIER + 1;
}

NOINLINE static void add_or_multiply(void)
{
	if (mixed & 1)
		mixed += MULTIPLIER;
	else
		multiply();
}

static void churn(unsigned turns)
{
	static void (*volatile const choices[])(void) = { multiply, add_or_multiply };

	while (turns--)
		choices[(mixed >> CHOICE_SHIFT) % ARRAY_SIZE(choices)]();
}

static void on_signal(int signal)
{
	churn(SHORT_TURNS);
}

/* Recording begins at the first call of this, stops at each, and ends at the last. */
NOINLINE static void stop_here(void)
{
	mixed++;
}

enum {
	STOPS = 4
};

static void exercise(void)
{
	stop_here();
	churn(LONG_TURNS);
	stop_here();
	churn(SHORT_TURNS);
	syscall(SYS_kill, getpid(), SIGUSR1);
	stop_here();
	churn(SHORT_TURNS);
	stop_here();
}

static _Noreturn void run_test_program(int go)
{
	sigset_t none;
	char byte;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGUSR1, on_signal);
	/* This binds the library's functions, which would take longer to step than all the rest. */
	syscall(SYS_kill, getpid(), 0);
	if (read(go, &byte, sizeof(byte)) == sizeof(byte))
		exercise();
	_exit(EXIT_SUCCESS);
}

static struct bkt_error *run_to_stop(struct live *live)
{
	struct live_event event = { LIVE_NOTHING };

	live_resume(live, live_thread_at(live, 0), RESUME_CONTINUE, 0);
	while (event.kind == LIVE_NOTHING)
		TRY(live_wait(live, NULL, 0, -1, &event));
	if (event.kind != LIVE_BREAKPOINT)
		return error_new(BKT_ERROR_SYSTEM, "the built-in program went astray");
	return live_record_fetch(live, NULL);
}

static struct bkt_error *record(struct live *live, const char *source, int go)
{
	live_pass_signal(live, SIGUSR1, true);
	TRY(live_insert_breakpoint(live, (uintptr_t)stop_here));
	if (write(go, "", 1) < 0)
		return error_system(errno, "cannot start the built-in program");
	TRY(run_to_stop(live));
	TRY(live_record_try(live, source));
	for (unsigned i = 1; i < STOPS; i++)
		TRY(run_to_stop(live));
	return NULL;
}

static struct bkt_error *list_history(struct self_test *test, const struct live *live,
				      struct history *history, u64_vector *ret)
{
	test->may_overflow |= live_record_buffer_size(live) < test->buffer_size;
	test->has_overflowed = history_stats(history).loss != HISTORY_WHOLE;
	return history_list_addresses(history, ret);
}

static struct bkt_error *examine(struct self_test *test, struct raw_log *log, pid_t pid, int go,
				 u64_vector *ret)
{
	struct record_settings settings;
	struct trace *trace;
	struct live *live = NULL;

	record_settings_init(&settings);
	settings.raw_log = log;
	settings.on_overflow = test->on_overflow;
	settings.buffer_sizes[source_index(test->source)] = test->buffer_size;
	TRY(trace_create(host.isa, NULL, &trace));

	struct bkt_error *error = live_attach(pid, trace, &settings, &live);
	if (!error)
		error = record(live, test->source, go);
	if (!error)
		error = list_history(test, live, trace->threads.items[0]->history, ret);
	if (live) {
		error_free(live_kill(live));
		live_destroy(live);
	}
	trace_destroy(trace);
	return error;
}

static struct bkt_error *run(struct self_test *test, struct raw_log *log, u64_vector *ret)
{
	int ends[2];

	if (pipe(ends) < 0)
		return error_system(errno, "cannot make a pipe");

	AUTO_CLOSE int reading = ends[0];
	pid_t pid = fork();
	if (pid == 0) {
		close(ends[1]);
		run_test_program(reading);
	}

	struct bkt_error *error = pid < 0 ? error_system(errno, "cannot start a process")
					  : examine(test, log, pid, ends[1], ret);
	/* If we could not attach, this ends it. */
	close(ends[1]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return error;
}

struct memory_file {
	FILE *stream;
	char *bytes;
	size_t size;
};

static void memory_file_deinit(struct memory_file *file)
{
	if (file->stream)
		fclose(file->stream);
	free(file->bytes);
}

/* What there is of a run that fails is of interest too. */
static struct bkt_error *run_for_report(struct self_test *test, u64_vector *ret)
{
	CLEANUP(memory_file_deinit) struct memory_file events = { 0 };
	CLEANUP(memory_file_deinit) struct memory_file trace = { 0 };
	AUTO_FREE char *directory = text_format("%s/%s-%" PRIu64, test->source,
						self_test_mode(test), test->buffer_size);

	events.stream = open_memstream(&events.bytes, &events.size);
	trace.stream = open_memstream(&trace.bytes, &trace.size);
	if (!directory || !events.stream || !trace.stream)
		return error_no_memory();

	struct bkt_error *error = run(test, &(struct raw_log){ events.stream, trace.stream }, ret);
	if (fflush(events.stream) || fflush(trace.stream) || ferror(events.stream) ||
	    ferror(trace.stream))
		return error_first(error, error_no_memory());
	if (events.size) {
		report_add(test->report, events.bytes, events.size, "%s/events.jsonl", directory);
		report_add(test->report, trace.bytes, trace.size, "%s/trace.bin", directory);
	}
	if (!error)
		report_add_addresses(test->report, directory, ret);
	return error;
}

static const struct pmu *pmu_of(const char *source)
{
	return source_ops_at(source_index(source))->pmu;
}

bool self_test_uses_hardware(const char *source)
{
	return pmu_of(source) != NULL;
}

bool self_test_remember(const char *hardware_source, bool has_passed)
{
	return verdict_save(pmu_of(hardware_source), has_passed);
}

struct bkt_error *self_test_run(struct self_test *test, u64_vector *ret)
{
	return test->report && pmu_of(test->source) ? run_for_report(test, ret)
						    : run(test, NULL, ret);
}

/* How many of the COUNT addresses before END are also those before TRUTH's item LIMIT. */
static size_t common_tail(const uint64_t *end, size_t count, const u64_vector *truth, size_t limit)
{
	size_t same = 0;

	while (same < MIN(count, limit) && *(end - 1 - same) == truth->items[limit - 1 - same])
		same++;
	return same;
}

/* From the end, so that a tail can be compared. */
bool self_test_agrees(const struct self_test *test, const u64_vector *recorded,
		      const u64_vector *truth, size_t *at)
{
	bool is_tail = test->has_overflowed && test->may_overflow;
	size_t limit = truth->count;
	size_t matched = 0;

	*at = 0;
	for (size_t end = recorded->count; end;) {
		size_t start = end;
		while (start && !(test->may_have_gaps && recorded->items[start - 1] == GAP_ADDRESS))
			start--;

		/* What comes before a gap may have run at any earlier time. */
		size_t count = end - start;
		bool is_before_gap = end < recorded->count;
		if (is_before_gap && !start && !is_tail)
			limit = MIN(limit, count);

		size_t same = common_tail(recorded->items + end, count, truth, limit);
		while (is_before_gap && same < count && limit > count)
			same = common_tail(recorded->items + end, count, truth, --limit);
		if (same < count) {
			*at = end - 1 - same;
			return false;
		}
		limit -= count;
		matched += count;
		if (!start)
			return is_tail || !limit;
		end = start - 1;
	}
	return matched > 0;
}

uint64_t self_test_ptrace_scope(void)
{
	return procfs_file_number("/proc/sys/kernel/yama/ptrace_scope");
}

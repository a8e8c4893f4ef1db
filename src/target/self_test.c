/* The program is a copy of our own process, so its addresses are the same each time. */
#include "src/target/self_test.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "replay/history/query/addresses.h"
#include "src/process/host.h"
#include "src/process/procfs.h"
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

static struct bkt_error *list_history(struct self_test *test, struct history *history,
				      u64_vector *ret)
{
	test->has_overflowed = history_stats(history).loss != HISTORY_WHOLE;
	return history_list_addresses(history, ret);
}

static struct bkt_error *examine(struct self_test *test, pid_t pid, int go, u64_vector *ret)
{
	struct record_settings settings;
	struct trace *trace;
	struct live *live = NULL;

	record_settings_init(&settings);
	settings.on_overflow = test->on_overflow;
	settings.buffer_sizes[source_index(test->source)] = test->buffer_size;
	TRY(trace_create(host.isa, NULL, &trace));

	struct bkt_error *error = live_attach(pid, trace, &settings, &live);
	if (!error)
		error = record(live, test->source, go);
	if (!error)
		error = list_history(test, trace->threads.items[0]->history, ret);
	if (live) {
		error_free(live_kill(live));
		live_destroy(live);
	}
	trace_destroy(trace);
	return error;
}

struct bkt_error *self_test_run(struct self_test *test, u64_vector *ret)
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
					  : examine(test, pid, ends[1], ret);
	/* If we could not attach, this ends it. */
	close(ends[1]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return error;
}

bool self_test_agrees(const struct self_test *test, const u64_vector *recorded,
		      const u64_vector *truth, size_t *at)
{
	size_t left = truth->count;

	/* From the end, so that a tail can be compared. */
	for (*at = recorded->count; *at > 0;) {
		--*at;
		if (!left || recorded->items[*at] != truth->items[--left])
			return false;
	}
	return test->has_overflowed ? recorded->count > 0 : left == 0;
}

uint64_t self_test_ptrace_scope(void)
{
	return procfs_file_number("/proc/sys/kernel/yama/ptrace_scope");
}

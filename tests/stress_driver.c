/*
 * Records a program while stopping it, stepping it, setting breakpoints and switching recording,
 * all at random, and writes what each history holds. The end-to-end tests compare that with a calm
 * recording.
 *
 *	stress_driver [-s SOURCE] [-r SEED] [-n ACTIONS] [-t] [-d] [-f FROM] [-c CACHE] [-b RING]
 *	       [-u TUNING] [-p COUNT] -o FILE PROG [ARG...]
 *
 * Recording starts at address FROM, and -t switches it off and on. Each history begins with the
 * line "thread N", followed by its addresses, or with -d by their count and hash. With -p only
 * the first COUNT are written. The exit status is the program's.
 */
#include <inttypes.h>
#include <sys/timerfd.h>

#include "replay/history/query/cursor.h"
#include "src/process/host.h"
#include "src/target/live/live.h"

enum {
	FAILURE = 125,
	KILLED_BASE = 128,
	LONGEST_RUN_NS = 200 * 1000,
	MOST_STEPS = 12,
	BREAKPOINTS = 4,
	HASH_MULTIPLIER = 1000003,
};

enum action {
	ACTION_RUN,
	ACTION_RUN_AGAIN,
	ACTION_STEP,
	ACTION_SET_BREAKPOINT,
	ACTION_CLEAR_BREAKPOINTS,
	ACTION_SWITCH,
	ACTION_COUNT,
};

static struct {
	struct live *live;
	struct trace *trace;
	const char *source;
	FILE *output;
	bool digests;
	bool switches;
	int timer;
	int status; /* Or -1 while the program lives. */
	uint64_t breakpoints[BREAKPOINTS];
	uint64_t most_written;
	uint64_t count;
	uint64_t hash;
} state = { .status = -1, .most_written = UINT64_MAX };

static void must(struct bkt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "stress_driver: %s\n", error->message);
	exit(FAILURE);
}

static void print_notice(void *context, const char *message)
{
	fprintf(stderr, "stress_driver: %s\n", message);
}

static struct bkt_error *write_run(void *context, uint64_t number, const struct run *run)
{
	uint64_t address = run->address;

	for (size_t i = 0; i < run->count; address += run->sizes[i++]) {
		state.hash = state.hash * HASH_MULTIPLIER + address;
		if (!state.digests)
			fprintf(state.output, "%" PRIx64 "\n", address);
	}
	state.count += run->count;
	return NULL;
}

static struct bkt_error *write_mark(void *context, uint64_t number, const struct mark *mark)
{
	if (mark->kind == MARK_GAP)
		fprintf(state.output, "gap: %s\n", mark->text);
	return NULL;
}

static void write_histories(void)
{
	struct history_visitor visitor = { write_run, write_mark };

	vector_for_each(thread, &state.trace->threads) {
		struct history_stats stats = history_stats((*thread)->history);
		uint64_t count = MIN(stats.end - stats.first, state.most_written);

		state.count = 0;
		state.hash = 0;
		fprintf(state.output, "thread %u\n", (*thread)->id);
		if (count)
			must(history_visit((*thread)->history, stats.first, stats.first + count - 1,
					   &visitor, NULL));
		if (state.digests)
			fprintf(state.output, "%" PRIu64 " %" PRIx64 "\n", state.count, state.hash);
	}
}

static struct live_thread *any_thread(void)
{
	size_t count = live_thread_count(state.live);

	return count ? live_thread_at(state.live, random() % count) : NULL;
}

/* Returns whether the run is over. */
static bool take_event(const struct live_event *event)
{
	struct live_thread *thread = live_find_thread(state.live, event->thread_id);

	switch (event->kind) {
	case LIVE_EXITED:
		state.status = event->value;
		return true;
	case LIVE_KILLED:
		state.status = KILLED_BASE + event->value;
		return true;
	case LIVE_EXEC:
		memset(state.breakpoints, 0, sizeof(state.breakpoints));
		return true;
	case LIVE_NEW_THREAD:
		live_resume(state.live, thread, RESUME_CONTINUE, 0);
		return false;
	default:
		return event->kind == LIVE_BREAKPOINT || event->kind == LIVE_STEPPED;
	}
}

/* Lets all threads run, STEPPER for one instruction, until one stops or the time is up. */
static void run(const struct live_thread *stepper, long nanoseconds)
{
	struct itimerspec time = { .it_value.tv_nsec = nanoseconds };
	struct pollfd timer = { .fd = state.timer, .events = POLLIN };
	struct live_event event;

	for (size_t i = 0; i < live_thread_count(state.live); i++) {
		struct live_thread *thread = live_thread_at(state.live, i);

		live_resume(state.live, thread, thread == stepper ? RESUME_STEP : RESUME_CONTINUE,
			    0);
	}
	timerfd_settime(state.timer, 0, &time, NULL);
	do
		must(live_wait(state.live, &timer, 1, -1, &event));
	while (!take_event(&event) && !timer.revents);
	if (state.status < 0)
		must(live_stop_all(state.live));
}

static void clear_breakpoint(size_t index)
{
	if (state.breakpoints[index])
		must(live_remove_breakpoint(state.live, state.breakpoints[index]));
	state.breakpoints[index] = 0;
}

static void clear_breakpoints(void)
{
	for (size_t i = 0; i < BREAKPOINTS; i++)
		clear_breakpoint(i);
}

/* Where a thread stands is the start of an instruction, and is likely to run again. */
static void set_breakpoint(struct live_thread *thread)
{
	size_t index = random() % BREAKPOINTS;
	uint64_t pc = live_pc(state.live, thread);
	uint8_t byte;

	clear_breakpoint(index);
	if (!live_read_memory(state.live, pc, &byte, sizeof(byte)))
		return;
	must(live_insert_breakpoint(state.live, pc));
	state.breakpoints[index] = pc;
}

static void switch_recording(void)
{
	clear_breakpoints();
	must(live_record_stop(state.live));
	write_histories();
	trace_clear_threads(state.trace);
	if (state.digests && random() % 2)
		run(NULL, 1 + random() % LONGEST_RUN_NS);
	if (live_is_alive(state.live))
		must(live_record_start(state.live, state.source));
}

static void act(enum action action)
{
	struct live_thread *thread = any_thread();

	if (action == ACTION_STEP && thread) {
		for (long steps = random() % MOST_STEPS; steps >= 0 && state.status < 0; steps--)
			run(any_thread(), LONGEST_RUN_NS);
	} else if (action == ACTION_SET_BREAKPOINT && thread) {
		set_breakpoint(thread);
	} else if (action == ACTION_CLEAR_BREAKPOINTS && thread) {
		clear_breakpoints();
	} else if (action == ACTION_SWITCH && thread && state.switches) {
		switch_recording();
	} else {
		run(NULL, 1 + random() % LONGEST_RUN_NS);
	}
}

static long read_options(int argc, char **argv, struct record_settings *settings)
{
	long actions = 0;

	for (int option; (option = getopt(argc, argv, "+s:r:n:tdf:c:b:u:p:o:")) != -1;) {
		uint64_t number = optarg ? strtoull(optarg, NULL, 0) : 0;

		if (option == 's')
			state.source = optarg;
		else if (option == 'r')
			srandom(number);
		else if (option == 'n')
			actions = (long)number;
		else if (option == 'f')
			state.breakpoints[0] = number;
		else if (option == 'u')
			settings->soft_tuning = number;
		else if (option == 'p')
			state.most_written = number;
		else if (option == 'c')
			settings->soft_cache_size = number;
		else if (option == 'b')
			settings->buffer_sizes[source_index("soft")] = number;
		else if (option == 'o')
			state.output = fopen(optarg, "we");
		state.switches |= option == 't';
		state.digests |= option == 'd';
	}
	if (!state.output || optind == argc)
		must(error_new(BKT_ERROR_INVALID, "an output file and a program are needed"));
	return actions;
}

int main(int argc, char **argv)
{
	struct observer observer = { .notice = print_notice };
	struct record_settings settings;
	long done = 0;

	record_settings_init(&settings);
	settings.on_overflow = OVERFLOW_DRAIN;
	long actions = read_options(argc, argv, &settings);
	struct launch_options options = { .argv = argv + optind, .fixed_addresses = true };

	state.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	must(trace_create(host.isa, &observer, &state.trace));
	must(live_launch(&options, state.trace, &settings, &state.live));
	for (int signal = 1; signal < NSIG; signal++)
		live_pass_signal(state.live, signal, true);
	if (state.breakpoints[0]) {
		must(live_insert_breakpoint(state.live, state.breakpoints[0]));
		run(NULL, 0);
		clear_breakpoints();
	}
	must(live_record_start(state.live, state.source));

	for (; done < actions && state.status < 0; done++)
		act(random() % ACTION_COUNT);
	if (live_is_alive(state.live))
		clear_breakpoints();
	while (state.status < 0)
		run(NULL, 0);

	write_histories();
	fprintf(state.output, "actions %ld\n", done);
	fclose(state.output);
	live_destroy(state.live);
	trace_destroy(state.trace);
	return state.status;
}

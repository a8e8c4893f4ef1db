/* backtrail record: runs a program as it would run anyway, and saves how it got to its end. */
#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "replay/format/trail/save.h"
#include "src/cli/base/number.h"
#include "src/cli/base/signals.h"
#include "src/cli/subcommands/crash_report.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/process/procfs.h"
#include "src/target/live/live.h"
#include "src/target/watchdog.h"

enum {
	OPTION_SOURCE = 0x100,
	OPTION_ALL,
	OPTION_FULL,
	OPTION_LAST,
	OPTION_ON_CRASH,
};

enum {
	/* Leaves room in a file's name for the numbers and the suffix. */
	MAX_PROGRAM_NAME = 200,
	RESERVE_SIZE = 16 * MIB,
};

static const char suffix[] = ".trail";

/* Unless they are handled, these mean a crash. */
static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };

/* Sent to us by a process, these are meant for the program. */
static const int forwarded_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2 };

/* These go to a whole job. We stop only when the program has. */
static const int stop_signals[] = { SIGTSTP, SIGTTIN, SIGTTOU };

struct request {
	const char *path;
	const char *source;
	bool keeps_all;
	bool records_values;
	uint64_t last;
	bool only_on_crash;
	pid_t pid;
	char **program;
};

struct recorder {
	const struct request *request;
	struct output *output;
	struct target target;
	char *name; /* Of the program. */
	char *path;
	struct trace_stream *stream;
	char *draft_path; /* Where the stream goes, if it is kept only after a crash. */
	time_t flushed_at;
	void *reserve; /* Given back when recording fails, so that there is memory to save it. */
	bool is_cut_short;
	bool has_failed;
	bool has_tried_to_save;
	bool is_saved;
	unsigned copies;
	struct crash crash;
	struct live_event end; /* LIVE_NOTHING if we left first. */
};

static int restore_signals(void *context)
{
	signals_restore();
	return 0;
}

static struct bkt_error *take_process(struct recorder *recorder)
{
	const struct request *request = recorder->request;
	struct target *target = &recorder->target;
	struct launch_options options = { .argv = request->program, .prepare = restore_signals };

	TRY(request->pid ? target_attach(target, request->pid) : target_launch(target, &options));

	AUTO_FREE char *attached = request->pid ? procfs_program_path(request->pid) : NULL;
	const char *program = request->pid ? attached : request->program[0];
	recorder->name = strdup(text_base_name(program ?: "process"));
	if (!recorder->name)
		return error_no_memory();
	recorder->path = request->path ? strdup(request->path)
				       : text_format("%.*s.%d%s", MAX_PROGRAM_NAME, recorder->name,
						     live_pid(target->live), suffix);
	return recorder->path ? NULL : error_no_memory();
}

/* Whoever is at the other end of a pipe must see it close when the program closes it. */
static void let_go_of_streams(const struct request *request)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	const char *path = request->path ?: "";

	if (nothing <= STDERR_FILENO || text_starts_with(path, "/dev/") ||
	    text_starts_with(path, "/proc/"))
		return;
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
}

/* A run that does not crash must not replace the recording of one that did. */
static struct bkt_error *start_stream(struct recorder *recorder)
{
	if (recorder->request->only_on_crash) {
		recorder->draft_path = text_format("%s.%d.part", recorder->path, getpid());
		if (!recorder->draft_path)
			return error_no_memory();
	}
	return trace_stream_start(recorder->target.trace, recorder->draft_path ?: recorder->path,
				  &recorder->stream);
}

static struct bkt_error *start(struct recorder *recorder)
{
	const struct request *request = recorder->request;
	struct target *target = &recorder->target;

	target->settings.announce_overflow = false;
	target->settings.records_values = request->records_values;
	target->settings.never_steps_all = true;
	target->settings.insn_number_max = request->last;
	if (request->keeps_all || request->last)
		target->settings.on_overflow = OVERFLOW_DRAIN;

	/* Better to hear of it now than after the crash that took a week to come. */
	TRY(request->path ? new_file_check(request->path) : NULL);
	TRY(take_process(recorder));
	TRY(request->path ? NULL : new_file_check(recorder->path));
	recorder->reserve = malloc(RESERVE_SIZE);
	let_go_of_streams(request);
	for (int signal = 1; signal < NSIG; signal++)
		live_pass_signal(target->live, signal, true);
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		live_pass_signal(target->live, crash_signals[i], false);
	live_set_job_control(target->live, true);
	return NULL;
}

static struct bkt_error *start_recording(struct recorder *recorder)
{
	const struct request *request = recorder->request;

	TRY(target_record_start(&recorder->target, request->source));
	if (request->keeps_all)
		TRY(start_stream(recorder));
	if (request->pid)
		output_notice(recorder->output, "backtrail: recording process %d until Ctrl-C.",
			      request->pid);
	return NULL;
}

static void announce_saved(struct recorder *recorder, const char *path)
{
	output_notice(recorder->output, "backtrail: saved %s", path);
}

static struct bkt_error *save_copy(struct recorder *recorder)
{
	struct target *target = &recorder->target;
	size_t stem = strlen(recorder->path);

	if (text_ends_with(recorder->path, suffix))
		stem -= strlen(suffix);

	AUTO_FREE char *path =
		text_format("%.*s.%u%s", (int)stem, recorder->path, ++recorder->copies, suffix);
	if (!path)
		return error_no_memory();
	TRY(live_stop_all(target->live));
	TRY(live_record_fetch(target->live, NULL));
	TRY(live_record_checkpoint(target->live));
	TRY(trace_save(target->trace, path, NULL));
	announce_saved(recorder, path);
	return NULL;
}

/* What the terminal sends reaches the whole foreground group, so the program has it already. */
static bool forward_signals(struct recorder *recorder)
{
	pid_t pid = live_pid(recorder->target.live);
	siginfo_t sender;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++) {
		if (!signals_take(forwarded_signals[i], &sender))
			continue;
		if (recorder->request->pid)
			return false;
		if (sender.si_code <= SI_USER && sender.si_pid != pid)
			kill(pid, forwarded_signals[i]);
	}
	return true;
}

static void warn(struct recorder *recorder, struct bkt_error *error)
{
	if (error)
		output_error(recorder->output, error_wrap(error, "backtrail"));
}

static void flush_each_second(struct recorder *recorder)
{
	time_t now = time(NULL);

	if (!recorder->stream || now == recorder->flushed_at)
		return;
	recorder->flushed_at = now;
	warn(recorder, trace_stream_flush(recorder->stream));
}

/* After Ctrl-Z the program may have to tidy up, which it cannot do once we have stopped. */
static void suspend_with_program(struct recorder *recorder)
{
	if (!recorder->request->pid)
		live_suspend_with(recorder->target.live);
}

static void deliver_signal(struct recorder *recorder, const struct live_event *event)
{
	struct live *live = recorder->target.live;
	uint64_t handled = procfs_status_number(event->tid, "SigCgt", HEXADECIMAL);

	if (!(handled >> (event->value - 1) & 1))
		error_free(crash_note_stack(&recorder->crash, &recorder->target, event->thread_id));
	live_resume(live, live_find_thread(live, event->thread_id), RESUME_CONTINUE, event->value);
}

static struct bkt_error *follow(struct recorder *recorder)
{
	struct live *live = recorder->target.live;
	struct pollfd wake = { signals_fd(), POLLIN };
	struct live_event event;

	for (;;) {
		signals_drain();
		if (live_is_alive(live) && !forward_signals(recorder))
			return NULL;
		if (signals_take(SIGUSR1, NULL))
			warn(recorder, save_copy(recorder));
		flush_each_second(recorder);
		suspend_with_program(recorder);

		for (size_t i = 0; i < live_thread_count(live); i++)
			live_resume(live, live_thread_at(live, i), RESUME_CONTINUE, 0);
		TRY(live_wait(live, &wake, 1, -1, &event));
		if (event.kind == LIVE_SIGNAL)
			deliver_signal(recorder, &event);
		if (event.kind == LIVE_EXITED || event.kind == LIVE_KILLED) {
			recorder->end = event;
			return NULL;
		}
		if (event.kind == LIVE_NOTHING && !live_is_alive(live))
			return NULL;
	}
}

static void abandon(struct recorder *recorder, struct bkt_error *cause)
{
	free(TAKE(recorder->reserve));
	recorder->is_cut_short = true;
	/* That a program cannot be translated is no failure of ours. */
	recorder->has_failed |= cause->code != BKT_ERROR_UNSUPPORTED;

	struct bkt_error *error = live_record_abandon(recorder->target.live, cause);
	warn(recorder, error_wrap(cause, "recording has stopped"));
	warn(recorder, error);
}

static void replace_path(struct recorder *recorder, char *path)
{
	free(recorder->path);
	recorder->path = path;
}

/* The start of a recording must not take the place of a whole one. */
static struct bkt_error *save_start(struct recorder *recorder)
{
	char *path;

	if (!recorder->stream)
		TRY(trace_stream_start(recorder->target.trace, recorder->path, &recorder->stream));
	TRY(trace_stream_finish_beside(TAKE(recorder->stream), &path));
	if (path)
		replace_path(recorder, path);
	output_notice(recorder->output, "backtrail: %s holds only the start of the recording",
		      recorder->path);
	return NULL;
}

static struct bkt_error *save(struct recorder *recorder)
{
	if (recorder->is_cut_short)
		return save_start(recorder);
	if (!recorder->stream)
		return trace_save(recorder->target.trace, recorder->path,
				  &recorder->output->observer);
	TRY(trace_stream_finish(TAKE(recorder->stream)));
	if (recorder->draft_path && rename(recorder->draft_path, recorder->path) < 0)
		return error_system(errno, "cannot rename %s", recorder->draft_path);
	return NULL;
}

/* Takes FAILURE over. Returns whether the recording is saved after all. */
static bool save_elsewhere(struct recorder *recorder, struct bkt_error *failure)
{
	bool was_interrupted = failure->code == BKT_ERROR_INTERRUPTED;
	char *path = NULL;

	warn(recorder, failure);
	if (was_interrupted)
		return false;
	warn(recorder, error_wrap(trace_save_anywhere(recorder->target.trace,
						      &recorder->output->observer, &path),
				  "cannot save it anywhere else"));
	if (!path)
		return false;
	replace_path(recorder, path);
	output_notice(recorder->output, "backtrail: saved %s instead", path);
	return true;
}

static void save_somehow(struct recorder *recorder)
{
	if (recorder->has_tried_to_save)
		return;
	recorder->has_tried_to_save = true;

	struct bkt_error *error = save(recorder);
	recorder->has_failed |= error != NULL;
	recorder->is_saved = !error || save_elsewhere(recorder, error);
}

/* Neither the program nor what has been recorded must suffer for what goes wrong later. */
static struct bkt_error *record_to_end(struct recorder *recorder)
{
	const struct request *request = recorder->request;
	struct target *target = &recorder->target;
	struct bkt_error *error = start_recording(recorder);

	/* A program that we launch runs even if it cannot be translated, unless that was asked. */
	if (error && (request->pid || request->source || error->code != BKT_ERROR_UNSUPPORTED))
		return error;
	error = error ?: follow(recorder);
	if (error) {
		abandon(recorder, error);
		/* The program may go on for weeks. */
		if (!request->only_on_crash && !request->pid)
			save_somehow(recorder);
		if (!request->pid)
			warn(recorder, follow(recorder));
	}
	error = target_has_process(target) ? target_detach(target) : NULL;
	if (error)
		abandon(recorder, error);
	return NULL;
}

/* Ctrl-C and a closed pipe are how programs are ended on purpose. */
static bool is_worth_a_report(int signal)
{
	return signal != SIGINT && signal != SIGPIPE;
}

static int conclude(struct recorder *recorder)
{
	const struct live_event *end = &recorder->end;
	bool was_killed = end->kind == LIVE_KILLED;
	bool has_crashed = was_killed && is_worth_a_report(end->value);
	int status = was_killed ? SIGNALLED_STATUS + end->value : end->value;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		signals_take(forwarded_signals[i], NULL);
	if (recorder->request->only_on_crash && !was_killed)
		return status;

	save_somehow(recorder);

	bool is_as_asked = !recorder->has_failed && !recorder->is_cut_short;
	recorder->crash.program = recorder->name;
	recorder->crash.signal = end->value;
	recorder->crash.path =
		recorder->is_saved && !recorder->is_cut_short ? recorder->path : NULL;
	if (has_crashed)
		warn(recorder, crash_report(&recorder->crash, &recorder->target));
	else if (is_as_asked && (!recorder->request->path || recorder->request->pid))
		announce_saved(recorder, recorder->path);
	return status || !recorder->has_failed ? status : EXIT_FAILURE;
}

static int record(const struct request *request, struct output *output)
{
	struct recorder recorder = { request, output };

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		signals_catch(forwarded_signals[i]);
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
		signals_catch(stop_signals[i]);
	signals_catch(SIGUSR1);
	signals_catch(SIGPIPE);
	signals_catch(SIGXFSZ);
	target_init(&recorder.target, &output->observer);

	struct bkt_error *error = start(&recorder);
	if (!error)
		error = record_to_end(&recorder);
	free(TAKE(recorder.reserve));

	int status = error ? subcommand_finish(output, error) : conclude(&recorder);
	if (recorder.stream)
		trace_stream_discard(recorder.stream);
	stack_deinit(&recorder.crash.stack);
	target_deinit(&recorder.target);
	free(recorder.name);
	free(recorder.path);
	free(recorder.draft_path);
	return status;
}

static struct bkt_error *take_option(int option, struct request *request)
{
	request->keeps_all |= option == OPTION_ALL || option == OPTION_FULL;
	request->records_values |= option == OPTION_FULL;
	request->only_on_crash |= option == OPTION_ON_CRASH;
	if (option == 'o')
		request->path = optarg;
	if (option == 'p')
		return number_parse_pid(optarg, &request->pid);
	if (option == OPTION_SOURCE) {
		request->source = optarg;
		if (source_index(optarg) < 0)
			return error_new(BKT_ERROR_INVALID, "there is no source called '%s'",
					 optarg);
	}
	if (option == OPTION_LAST) {
		TRY(number_parse(optarg, &request->last));
		if (request->last == 0)
			return error_new(BKT_ERROR_INVALID, "--last needs a number from 1 up");
	}
	return NULL;
}

static int run_record(int argc, char **argv, struct output *output)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "source", required_argument, NULL, OPTION_SOURCE },
		{ "all", no_argument, NULL, OPTION_ALL },
		{ "full", no_argument, NULL, OPTION_FULL },
		{ "last", required_argument, NULL, OPTION_LAST },
		{ "on-crash", no_argument, NULL, OPTION_ON_CRASH },
		{ "pid", required_argument, NULL, 'p' },
		{ 0 },
	};
	const struct subcommand *self = &record_subcommand;
	struct request request = { 0 };
	int option;

	while ((option = subcommand_next_option(self, argc, argv, options, OPTIONS_FIRST)) >= 0) {
		struct bkt_error *error = take_option(option, &request);

		if (error) {
			subcommand_usage_error(self, "%s", error->message);
			error_free(error);
			return EXIT_USAGE;
		}
	}
	if (option == OPTIONS_BAD)
		return EXIT_USAGE;
	if ((optind < argc) == (request.pid != 0))
		return subcommand_usage_error(self, "give either a program or -p PID");
	if (request.keeps_all && request.last)
		return subcommand_usage_error(self, "%s and --last exclude each other",
					      request.records_values ? "--full" : "--all");
	request.program = argv + optind;

	struct bkt_error *error = request.pid ? watchdog_start() : NULL;
	return error ? subcommand_finish(output, error) : record(&request, output);
}

const struct subcommand record_subcommand = {
	.name = "record",
	.summary = "Run a program as usual, save its history, and report on a crash",
	.usage = "[OPTION...] (-- PROG [ARG...] | -p PID)",
	.help = "  -o, --output FILE  write FILE, not PROG.PID.trail\n"
		"  --source NAME      soft, step, pt, bts or etm; by default the best that works\n"
		"  --all              keep everything, streamed to disk\n"
		"  --full             keep everything, and the values of all variables too\n"
		"  --last N           keep each thread's newest N instructions\n"
		"  --on-crash         write the file only after a fatal signal\n"
		"  -p, --pid PID      record a running process until Ctrl-C\n"
		"\n"
		"Without --all, --full or --last, what the trace buffer holds at the end is kept.\n"
		"SIGUSR1 to backtrail saves a numbered copy. The exit status is the program's,\n"
		"or 128 + N after signal N.\n"
		"\n"
		"Examples:\n"
		"  backtrail record --on-crash -- ./server --port 8080\n"
		"  backtrail record --all -o whole.trail -- ./prog input.txt\n"
		"  backtrail record --last 1000000 -p 4711\n",
	.run = run_record,
};

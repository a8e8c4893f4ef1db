/* backtrail debug and backtrail replay: the prompt, on a process and on a saved trace. */
#include <inttypes.h>
#include <sys/stat.h>

#include "src/cli/base/number.h"
#include "src/cli/base/signals.h"
#include "src/cli/commands/running/process.h"
#include "src/cli/commands/table.h"
#include "src/cli/prompt/print.h"
#include "src/cli/prompt/prompt.h"
#include "src/cli/subcommands/input.h"
#include "src/target/watchdog.h"

enum {
	OPTION_BATCH = 0x100,
	OPTION_COMMAND,
	OPTION_ARGS,
};

/* Intel PT of the first size takes about a second. The second is enough for many pages. */
static const uint64_t long_trace_size = 32 * MIB;
static const uint64_t first_page_size = 256 * KIB;

/* An -ex or an -x. */
struct first_command {
	const char *text;
	bool is_file;
};

struct request {
	bool is_quiet;
	bool is_batch;
	VECTOR(struct first_command) commands;
	pid_t pid;
	char **program;
	const char *trace;
	struct input_options input;
};

/* clang-format off */
#define PROMPT_OPTION_ROWS \
	{ "quiet", no_argument, NULL, 'q' }, \
	{ "batch", no_argument, NULL, OPTION_BATCH }, \
	{ "ex", required_argument, NULL, OPTION_COMMAND }, \
	{ "eval-command", required_argument, NULL, OPTION_COMMAND }, \
	{ "command", required_argument, NULL, 'x' }
/* clang-format on */

#define PROMPT_OPTIONS_HELP                                                                        \
	"  -ex, --eval-command CMD  run this command first; may be repeated\n"                     \
	"  -x, --command FILE       run the commands in FILE first\n"                              \
	"  -batch                   leave after those; the status is 1 if any failed\n"            \
	"  -q, --quiet              print no greeting\n"

static void request_deinit(struct request *request)
{
	vector_deinit(&request->commands);
	input_options_deinit(&request->input);
}

static bool parse_options(const struct subcommand *subcommand, int argc, char **argv,
			  const struct option *options, enum option_style style,
			  struct request *request)
{
	struct bkt_error *error = NULL;

	while (!error) {
		int option =
			input_next_option(subcommand, argc, argv, options, style, &request->input);

		if (option == OPTIONS_END || option == OPTIONS_BAD)
			return option == OPTIONS_END;
		request->is_quiet |= option == 'q';
		request->is_batch |= option == OPTION_BATCH;
		if (option == 'p')
			error = number_parse_pid(optarg, &request->pid);
		else if (option == 'x' || option == OPTION_COMMAND)
			error = vector_push(&request->commands,
					    (struct first_command){ optarg, option == 'x' });
	}
	subcommand_usage_error(subcommand, "%s", error->message);
	error_free(error);
	return false;
}

static struct bkt_error *greet_with_trace(struct session *session)
{
	struct target *target = session->target;
	const struct trace_thread *thread = trace_find_thread(target->trace, target->thread);

	if (!thread) {
		output_notice(session->output, "The trace has no threads.");
		return NULL;
	}

	struct history_stats stats = history_stats(thread->history);
	uint64_t count = stats.end - stats.first - stats.gaps - stats.unreadable;
	struct signal_text signal = signal_text(thread->signal);
	output_printf(session->output, "Thread %u of %zu has %" PRIu64 " instruction%s", thread->id,
		      target_thread_count(target), count, count == 1 ? "" : "s");
	if (thread->signal)
		output_printf(session->output, ", and ends with %s, %s", signal.name,
			      signal.description);
	output_printf(session->output, ".\n");
	return count ? print_selected_frame(session, NUMBERED_FRAME_AND_LINE) : NULL;
}

/* Scripts need the true numbers, and a pipe can be read only once. */
static bool may_show_end_first(const struct session *session, const struct request *request)
{
	struct stat status;

	if (!session->ask || !isatty(STDOUT_FILENO) || request->is_quiet ||
	    request->commands.count || request->input.newest_size)
		return false;
	return strcmp(request->trace, "-") != 0 && stat(request->trace, &status) == 0 &&
	       (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

static void show_last_page(struct session *session)
{
	struct target *target = session->target;
	const struct trace_thread *thread = trace_find_thread(target->trace, target->thread);

	if (!thread || history_is_empty(thread->history))
		return;
	if (target_thread_count(target) > 1)
		output_notice(session->output, "This is how LWP %d ends.", thread->tid);
	else
		output_notice(session->output, "This is how the trace ends.");
	output_notice(session->output, "For now, the numbers count from near that end.");
	session_execute(session, "record function-call-history");
	session_execute(session, "record instruction-history");
	session_forget_position(session, true);
	session_repeat_as(session, NULL);
}

/* Shows the last page of a long trace before it decodes the rest. Ctrl-C keeps only the end. */
static struct bkt_error *open_end_first(struct session *session, const struct request *request)
{
	struct input_options end = request->input;

	end.newest_size = first_page_size;
	end.whole_size = long_trace_size;
	TRY(target_open(session->target, request->trace, &end));
	if (!trace_is_newest_part(session->target->trace))
		return NULL;
	show_last_page(session);
	output_notice(session->output, "Decoding all of the trace. Ctrl-C keeps only its end.");

	struct bkt_error *error = target_open(session->target, request->trace, &request->input);
	if (error && (error->code != BKT_ERROR_INTERRUPTED || signals_ending()))
		return error;
	if (error)
		output_notice(session->output, "Only the end of the trace is decoded. To get more "
					       "of it, open it with --newest SIZE.");
	else
		output_notice(session->output,
			      "The numbers now count from the start of the trace.");
	error_free(error);
	signals_take(SIGINT, NULL);
	return NULL;
}

static struct bkt_error *load(struct session *session, const struct request *request)
{
	session->has_watchdog = request->pid;
	if (request->pid)
		return attach_to_process(session, request->pid);
	if (request->program) {
		TRY(program_init(&session->program, request->program));
		return target_load_program(session->target, session->program.path);
	}

	if (may_show_end_first(session, request))
		TRY(open_end_first(session, request));
	else
		TRY(target_open(session->target, request->trace, &request->input));
	if (!request->is_batch && !request->is_quiet)
		session_report(session, greet_with_trace(session));
	return NULL;
}

static int converse(struct session *session, const struct request *request)
{
	if (!request->is_batch)
		prompt_init(session);
	if (!request->is_batch && !request->is_quiet)
		output_notice(session->output, "%s. Type \"help\" to begin.", PACKAGE_STRING);

	struct bkt_error *error = load(session, request);
	if (error)
		return subcommand_finish(session->output, error);

	vector_for_each(command, &request->commands) {
		if (session->wants_quit || signals_ending())
			break;
		signals_take(SIGINT, NULL);
		if (command->is_file)
			session_report(session, session_run_file(session, command->text));
		else
			session_execute(session, command->text);
	}
	if (!request->is_batch)
		prompt_run(session);

	if (signals_ending())
		return SIGNALLED_STATUS + signals_ending();
	return session->exit_status ?: request->is_batch && session->has_failed;
}

static int run_session(const struct request *request, struct output *output)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ };
	struct session *session = NULL;
	struct target target;

	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		signals_catch(caught[i]);
	target_init(&target, &output->observer);
	target.fetches_symbols = true;

	struct bkt_error *error =
		session_create(request->is_batch ? SESSION_BATCH : SESSION_INTERACTIVE,
			       add_all_commands, &target, output, &session);
	int status = error ? subcommand_finish(output, error) : converse(session, request);
	output_flush(output);
	session_destroy(session);
	target_deinit(&target);
	return status;
}

static int run_debug(int argc, char **argv, struct output *output)
{
	static const struct option options[] = {
		PROMPT_OPTION_ROWS,
		{ "pid", required_argument, NULL, 'p' },
		{ "args", no_argument, NULL, OPTION_ARGS },
		{ 0 },
	};
	CLEANUP(request_deinit) struct request request = { 0 };

	if (!parse_options(&debug_subcommand, argc, argv, options, OPTIONS_FIRST, &request))
		return EXIT_USAGE;
	if ((optind < argc) == (request.pid != 0))
		return subcommand_usage_error(&debug_subcommand, "give either a program or -p PID");
	request.program = request.pid ? NULL : argv + optind;

	struct bkt_error *error = request.pid ? watchdog_start() : NULL;
	return error ? subcommand_finish(output, error) : run_session(&request, output);
}

static int run_replay(int argc, char **argv, struct output *output)
{
	static const struct option options[] = { PROMPT_OPTION_ROWS, INPUT_OPTION_ROWS, { 0 } };
	CLEANUP(request_deinit) struct request request = { 0 };

	if (!parse_options(&replay_subcommand, argc, argv, options, OPTIONS_ANYWHERE, &request))
		return EXIT_USAGE;
	if (argc - optind != 1)
		return subcommand_usage_error(&replay_subcommand, "give one trace");
	request.trace = argv[optind];
	return run_session(&request, output);
}

const struct subcommand debug_subcommand = {
	.name = "debug",
	.summary = "Run, record and step back through a program at a GDB-style prompt",
	.usage = "[OPTION...] (PROG [ARG...] | -p PID)",
	.help = PROMPT_OPTIONS_HELP
	"  -p, --pid PID            attach to a running process\n"
	"  --args                   as in GDB; what follows PROG is its arguments anyway\n"
	"\n"
	"At the prompt, \"help\" lists the commands.\n"
	"\n"
	"Examples:\n"
	"  backtrail debug ./prog input.txt\n"
	"  backtrail debug -ex start -ex 'record btrace' -ex continue ./prog\n"
	"  backtrail debug -ex 'record btrace' -p 4711\n",
	.run = run_debug,
};

const struct subcommand replay_subcommand = {
	.name = "replay",
	.summary = "List and step through a saved trace, at the same prompt",
	.usage = "[OPTION...] [INPUT-OPTIONS] TRACE",
	.help = PROMPT_OPTIONS_HELP "\n" INPUT_OPTIONS_HELP "\n"
				    "Examples:\n"
				    "  backtrail replay server.4711.trail\n"
				    "  backtrail replay -batch -ex 'call-history /c' perf.data\n",
	.run = run_replay,
};

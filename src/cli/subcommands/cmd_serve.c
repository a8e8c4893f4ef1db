/* backtrail serve: stands in for gdbserver. */
#include "src/cli/base/number.h"
#include "src/cli/base/signals.h"
#include "src/cli/serve/serving.h"
#include "src/cli/subcommands/input.h"
#include "src/target/watchdog.h"

enum {
	OPTION_ONCE = 0x100,
	OPTION_MULTI,
	OPTION_ATTACH,
	OPTION_TRACE,
	OPTION_SOURCE,
	OPTION_FULL,
	OPTION_CHAOS,
};

struct invocation {
	struct server_options options;
	bool attaches;
	const char *chaos_seed;
	const char *comm;
	char **program;
	pid_t pid;
	const char *trace;
	struct input_options input;
};

static void invocation_deinit(struct invocation *invocation)
{
	input_options_deinit(&invocation->input);
}

/* As in gdbserver, options may stand on either side of COMM. */
static bool parse_options(int argc, char **argv, struct invocation *invocation)
{
	static const struct option options[] = {
		{ "once", no_argument, NULL, OPTION_ONCE },
		{ "multi", no_argument, NULL, OPTION_MULTI },
		{ "attach", no_argument, NULL, OPTION_ATTACH },
		{ "trace", required_argument, NULL, OPTION_TRACE },
		{ "source", required_argument, NULL, OPTION_SOURCE },
		{ "full", no_argument, NULL, OPTION_FULL },
		{ "chaos", optional_argument, NULL, OPTION_CHAOS },
		/* This stood for --cpu before another option began so. */
		{ .name = "c", .has_arg = required_argument, .val = OPTION_CPU },
		INPUT_OPTION_ROWS,
		{ 0 },
	};

	for (;;) {
		int option = input_next_option(&serve_subcommand, argc, argv, options,
					       OPTIONS_FIRST, &invocation->input);

		if (option == OPTIONS_END && !invocation->comm && optind < argc) {
			invocation->comm = argv[optind++];
			if (optind < argc && argv[optind][0] == '-')
				continue;
		}
		if (option == OPTIONS_END || option == OPTIONS_BAD)
			return option == OPTIONS_END;
		invocation->options.once |= option == OPTION_ONCE;
		invocation->options.multi |= option == OPTION_MULTI;
		invocation->options.records_values |= option == OPTION_FULL;
		invocation->attaches |= option == OPTION_ATTACH;
		invocation->options.chaos.is_on |= option == OPTION_CHAOS;
		if (option == OPTION_CHAOS)
			invocation->chaos_seed = optarg;
		else if (option == OPTION_TRACE)
			invocation->trace = optarg;
		else if (option == OPTION_SOURCE)
			invocation->options.source = optarg;
	}
}

static bool is_stdio(const char *comm)
{
	return strcmp(comm, "-") == 0 || strcmp(comm, "stdio") == 0;
}

static struct bkt_error *take_operands(struct invocation *invocation, int count, char **operands)
{
	const struct server_options *options = &invocation->options;
	const struct input_options *input = &invocation->input;
	const char *mistake = NULL;

	if (options->source && source_index(options->source) < 0)
		return error_new(BKT_ERROR_INVALID, "there is no source called '%s'",
				 options->source);
	if (!invocation->comm)
		mistake = "say where to listen: :PORT, a socket's path, or -";
	else if (invocation->trace &&
		 (count || invocation->attaches || options->multi || options->source))
		mistake = "--trace serves a file, and takes no program, process or source";
	else if (options->records_values && invocation->trace)
		mistake = "--full records a process; a trace has the values that it was saved with";
	else if (options->records_values && options->source && strcmp(options->source, "soft") != 0)
		mistake = "--full needs the source soft";
	else if (options->chaos.is_on && !options->records_values)
		mistake = "--chaos needs --full";
	else if (invocation->trace && is_stdio(invocation->trace) && is_stdio(invocation->comm))
		mistake = "the trace and the connection cannot both be standard input";
	else if (!invocation->trace && (input->symfs || input->code_files.count ||
					input->cpu.known || input->newest_size))
		mistake = "input options need --trace";
	else if (invocation->attaches && count != 1)
		mistake = "--attach needs COMM and one PID";
	else if (!count && !invocation->trace && !options->multi)
		mistake = "give COMM and a program, or use --multi, --attach or --trace";
	if (mistake)
		return error_new(BKT_ERROR_INVALID, "%s", mistake);

	if (options->chaos.is_on)
		TRY(error_wrap(
			number_parse_chaos(invocation->chaos_seed, &invocation->options.chaos),
			"--chaos"));
	if (invocation->attaches)
		return number_parse_pid(operands[0], &invocation->pid);
	invocation->program = count ? operands : NULL;
	return NULL;
}

/* Ctrl-C in our terminal goes to the program too: while that runs, GDB reports it. */
static bool must_end(void *context)
{
	struct serving *serving = context;

	if (server_is_running_program(serving->server))
		signals_take(SIGINT, NULL);
	return signals_interrupted();
}

static struct bkt_error *load(struct serving *serving, const struct invocation *invocation)
{
	struct target *target;

	if (invocation->trace)
		return serving_open_trace(serving, invocation->trace, &invocation->input, &target);
	if (invocation->pid) {
		TRY(server_attach(serving->server, invocation->pid, &target));
		output_notice(serving->output, "Attached; pid = %d", invocation->pid);
	} else if (invocation->program) {
		TRY(server_launch(serving->server, invocation->program, &target));
		output_notice(serving->output, "Process %s created; pid = %d",
			      invocation->program[0], target_pid(target));
	}
	return NULL;
}

static void announce(struct output *output, const struct listener *listener, const char *comm)
{
	if (listener->is_exposed)
		output_notice(output,
			      "Warning: %s is open to other machines. Whoever connects can run "
			      "code as you, without a password.",
			      comm);
	if (listener->kind == LISTEN_TCP)
		output_notice(output, "Listening on port %u", listener->port);
	else if (listener->kind == LISTEN_UNIX)
		output_notice(output, "Listening on %s", listener->path);
	output_flush(output);
}

static struct bkt_error *serve(struct invocation *invocation, struct output *output)
{
	CLEANUP(serving_end) struct serving serving = { 0 };

	/* Any client may ask us to attach, and what we attach to must survive our being killed. */
	if (!invocation->trace) {
		TRY(watchdog_start());
		/* Ctrl-Z stops only the watchdog: a program stalls without its tracer. */
		signals_catch(SIGTSTP);
	}

	invocation->options.must_end = must_end;
	TRY(serving_start(&serving, invocation->options, output));
	TRY(listener_open(invocation->comm, &serving.listener));
	TRY(load(&serving, invocation));
	announce(output, &serving.listener, invocation->comm);
	return server_run(serving.server, &serving.listener);
}

static int run_serve(int argc, char **argv, struct output *output)
{
	CLEANUP(invocation_deinit) struct invocation invocation = { 0 };

	if (!parse_options(argc, argv, &invocation))
		return EXIT_USAGE;

	struct bkt_error *error = take_operands(&invocation, argc - optind, argv + optind);
	if (!error)
		return subcommand_finish(output, serve(&invocation, output));
	subcommand_usage_error(&serve_subcommand, "%s", error->message);
	error_free(error);
	return EXIT_USAGE;
}

const struct subcommand serve_subcommand = {
	.name = "serve",
	.summary = "Stand in for gdbserver, so that GDB's own 'record btrace' works",
	.usage = "[OPTION...] (COMM PROG [ARG...] | --multi COMM |\n"
		 "                       --attach COMM PID | [INPUT-OPTIONS] --trace TRACE COMM)",
	.help = "COMM is :PORT (loopback only; :0 picks a port), HOST:PORT, the path of a Unix\n"
		"socket to create, or - for standard input and output.\n"
		"  --once          end after the first connection\n"
		"  --source NAME   record with this source, not the best that works\n"
		"  --full          record values too, from the first instruction\n"
		"  --chaos[=SEED]  with --full, schedule threads so as to bring out races\n"
		"  --multi         start with no program, for 'target extended-remote'\n"
		"  --attach        attach to a running process\n"
		"  --trace TRACE   show a saved trace as a stopped process\n"
		"\n" INPUT_OPTIONS_HELP "\n"
		"Example:\n"
		"  backtrail serve :2345 ./prog &\n"
		"  gdb -ex 'target remote :2345' -ex 'record btrace' -ex continue\n",
	.run = run_serve,
};

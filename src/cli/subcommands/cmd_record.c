/* backtrail record: runs a program as it would run anyway, and saves how it got to its end. */
#include <inttypes.h>

#include "src/cli/base/number.h"
#include "src/cli/record/job.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/source/settings.h"
#include "src/target/watchdog.h"

enum {
	OPTION_SOURCE = 0x100,
	OPTION_ALL,
	OPTION_FULL,
	OPTION_CHAOS,
	OPTION_CPU_LEVEL,
	OPTION_LAST,
	OPTION_ON_CRASH,
	OPTION_ON_FAILURE,
	OPTION_FREEZE_AT,
	OPTION_ONLY,
	OPTION_TIMEOUT,
};

static void request_deinit(struct record_request *request)
{
	vector_deinit(&request->patterns);
	vector_deinit(&request->freeze_locations);
}

static struct bkt_error *parse_cpu_level(const char *text, enum cpu_level *ret)
{
	for (*ret = CPU_LEVEL_V2; *ret <= CPU_LEVEL_V3; ++*ret) {
		if (strcmp(text, cpu_level_name(*ret)) == 0)
			return NULL;
	}
	return error_new(BKT_ERROR_INVALID, "--cpu-level is %s or %s, not '%s'",
			 cpu_level_name(CPU_LEVEL_V2), cpu_level_name(CPU_LEVEL_V3), text);
}

static struct bkt_error *take_option(int option, struct record_request *request)
{
	request->keeps_all |= option == OPTION_ALL;
	request->records_values |= option == OPTION_FULL;
	request->only_on_crash |= option == OPTION_ON_CRASH;
	request->only_on_failure |= option == OPTION_ON_FAILURE;
	request->follows_children |= option == 'f';
	if (option == OPTION_FREEZE_AT)
		return vector_push(&request->freeze_locations, optarg);
	if (option == OPTION_CHAOS)
		return error_wrap(number_parse_chaos(optarg, &request->chaos), "--chaos");
	if (option == OPTION_CPU_LEVEL)
		return parse_cpu_level(optarg, &request->cpu_level);
	if (option == OPTION_ONLY)
		return vector_push(&request->patterns, optarg);
	if (option == OPTION_TIMEOUT) {
		TRY(number_parse(optarg, &request->timeout_seconds));
		if (request->timeout_seconds == 0)
			return error_new(BKT_ERROR_INVALID,
					 "--timeout needs a number of seconds from 1 up");
	}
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
		{ "chaos", optional_argument, NULL, OPTION_CHAOS },
		{ "cpu-level", required_argument, NULL, OPTION_CPU_LEVEL },
		{ "last", required_argument, NULL, OPTION_LAST },
		{ "on-crash", no_argument, NULL, OPTION_ON_CRASH },
		{ "on-failure", no_argument, NULL, OPTION_ON_FAILURE },
		/* These stood for --on-crash before other options began so. */
		{ .name = "on", .val = OPTION_ON_CRASH },
		{ .name = "on-", .val = OPTION_ON_CRASH },
		{ "freeze-at", required_argument, NULL, OPTION_FREEZE_AT },
		{ "follow-children", no_argument, NULL, 'f' },
		{ "only", required_argument, NULL, OPTION_ONLY },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "pid", required_argument, NULL, 'p' },
		{ 0 },
	};
	const struct subcommand *self = &record_subcommand;
	CLEANUP(request_deinit) struct record_request request = { 0 };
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
		return subcommand_usage_error(self, "--all and --last exclude each other");
	request.keeps_all |= request.records_values && !request.last;
	if (request.patterns.count && !request.follows_children)
		return subcommand_usage_error(self, "--only needs -f");
	if ((request.chaos.is_on || request.cpu_level) && !request.records_values)
		return subcommand_usage_error(self, "%s needs --full",
					      request.chaos.is_on ? "--chaos" : "--cpu-level");
	if (request.cpu_level && request.pid)
		return subcommand_usage_error(self, "--cpu-level cannot be used with -p: a running "
						    "program has already chosen its instructions");
	request.program = argv + optind;

	/* All processes of a job have one seed. */
	if (request.chaos.is_on && !request.chaos.has_seed) {
		request.chaos = (struct chaos_settings){ true, true, chaos_new_seed() };
		output_notice(output, "backtrail: the chaos seed is %" PRIu64, request.chaos.seed);
	}

	struct bkt_error *error = request.pid ? watchdog_start() : NULL;
	int status = EXIT_FAILURE;
	if (!error)
		error = job_record(&request, output, &status);
	return error ? subcommand_finish(output, error) : status;
}

const struct subcommand record_subcommand = {
	.name = "record",
	.summary = "Run a program as usual, save its history, and report on a crash",
	.usage = "[OPTION...] (-- PROG [ARG...] | -p PID)",
	.help = "  -o, --output FILE  write FILE, not PROG.PID.trail; with -f, a directory\n"
		"  --source NAME      soft, step, pt, bts or etm; by default the best that works\n"
		"  --all              keep everything, streamed to disk\n"
		"  --full             keep the values of all variables too; all, unless --last\n"
		"  --chaos[=SEED]     with --full, schedule threads so as to bring out races\n"
		"  --cpu-level LEVEL  with --full, hide features beyond x86-64-v2 or x86-64-v3\n"
		"  --last N           keep each thread's newest N instructions; with --full, at\n"
		"                     least N of all threads together\n"
		"  --on-crash         write the file only after a crash\n"
		"  --on-failure       the same, and also after an exit status other than 0\n"
		"  --freeze-at LOCATION  keep the history that led there, as for a fault\n"
		"  -f, --follow-children  record all descendants too, each to its own file\n"
		"  --only PATTERN     with -f, record only the programs whose names match\n"
		"  --timeout SECONDS  then show all stacks, save, and end with status 124\n"
		"  -p, --pid PID      record a running process until Ctrl-C\n"
		"\n"
		"Without --all, --full or --last, what the trace buffer holds at the end is kept.\n"
		"SIGUSR1 to backtrail saves a numbered copy. The exit status is the program's,\n"
		"or 128 + N after signal N.\n"
		"\n"
		"Examples:\n"
		"  backtrail record --on-crash -- ./server --port 8080\n"
		"  backtrail record --full -o bug.trail -- ./prog input.txt\n"
		"  backtrail record -f --on-failure -o failures -- make -j8 check\n"
		"  backtrail record --last 1000000 -p 4711\n",
	.run = run_record,
};

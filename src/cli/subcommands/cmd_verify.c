#include <inttypes.h>

#include "replay/format/export/json.h"
#include "replay/format/open.h"
#include "src/cli/base/signals.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/target/values/verify.h"

enum {
	OPTION_JSON = 0x100
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	{ 0 },
};

static void print_json(FILE *stream, const struct verification *result)
{
	fprintf(stream, "{\"instructions\": %" PRIu64 ", \"verified\": %" PRIu64 ", \"lost\": [",
		result->instructions, result->verified);
	vector_for_each(range, &result->lost) {
		fprintf(stream,
			"%s\n  {\"thread\": %" PRIu32 ", \"first\": %" PRIu64 ", \"last\": %" PRIu64
			", \"reason\": ",
			range == result->lost.items ? "" : ",", range->thread, range->first,
			range->last);
		json_write_string(stream, range->reason);
		fputc('}', stream);
	}
	fputs(result->lost.count ? "\n]" : "]", stream);
	if (result->tail)
		fprintf(stream, ", \"tail\": %" PRIu64, result->tail);
	fputs("}\n", stream);
}

static void print_text(struct output *output, const struct verification *result)
{
	vector_for_each(range, &result->lost)
		output_styled(output, STYLE_ALERT,
			      "Thread %" PRIu32 " has no values at instructions %" PRIu64
			      " to %" PRIu64 ": %s.\n",
			      range->thread, range->first, range->last, range->reason);
	if (result->lost_intervals)
		output_printf(output,
			      "Verified %" PRIu64 " of %" PRIu64
			      " instructions, in %zu of %zu intervals.\n",
			      result->verified, result->instructions,
			      result->intervals - result->lost_intervals, result->intervals);
	else
		output_printf(output, "Verified all %" PRIu64 " instructions, in %zu interval%s.\n",
			      result->instructions, result->intervals,
			      result->intervals == 1 ? "" : "s");
	if (result->tail)
		output_printf(output,
			      "No checkpoint follows the last %" PRIu64
			      ", so only their history and events were checked.\n",
			      result->tail);
}

static struct bkt_error *verify(struct output *output, const char *path, bool as_json,
				struct verification *ret)
{
	struct trace *trace;

	TRY(trace_open(path, &(struct input_options){ 0 }, &output->observer, &trace));

	struct bkt_error *error = verify_values(trace, ret);
	trace_destroy(trace);
	output_flush(output);
	if (error)
		return error->code == BKT_ERROR_INTERRUPTED ? error : error_wrap(error, "%s", path);
	if (as_json)
		print_json(output->results, ret);
	else
		print_text(output, ret);
	return NULL;
}

static int run_verify(int argc, char **argv, struct output *output)
{
	CLEANUP(verification_deinit) struct verification result = { 0 };
	bool as_json = false;
	int option;

	while ((option = subcommand_next_option(&verify_subcommand, argc, argv, options,
						OPTIONS_ANYWHERE)) == OPTION_JSON)
		as_json = true;
	if (option != OPTIONS_END)
		return EXIT_USAGE;
	if (optind != argc - 1)
		return subcommand_usage_error(&verify_subcommand, "name one trace");

	signals_catch(SIGINT);

	int status = subcommand_finish(output, verify(output, argv[optind], as_json, &result));
	return result.lost_intervals ? EXIT_FAILURE : status;
}

const struct subcommand verify_subcommand = {
	.name = "verify",
	.summary = "Replay a full recording, and say where it has no values",
	.usage = "[--json] TRACE",
	.help = "  --json               print one JSON object\n"
		"\n"
		"TRACE comes from 'backtrail record --full'. The exit status is 0 only if every\n"
		"interval between two checkpoints replays as it was recorded.\n"
		"\n"
		"Example:\n"
		"  backtrail verify bug.trail\n",
	.run = run_verify,
};

#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/format/export/json.h"
#include "src/cli/base/signals.h"
#include "src/cli/commands/recording/explain.h"
#include "src/cli/subcommands/input.h"

enum {
	OPTION_JSON = 0x100
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	INPUT_OPTION_ROWS,
	{ 0 },
};

static void write_number(FILE *stream, const char *name, uint64_t number)
{
	if (number)
		fprintf(stream, ", \"%s\": %" PRIu64, name, number);
	else
		fprintf(stream, ", \"%s\": null", name);
}

static void write_step(FILE *stream, const struct explanation_step *step)
{
	fputs("{\"what\": ", stream);
	json_write_string(stream, step->what);
	write_number(stream, "thread", step->thread);
	write_number(stream, "instruction", step->instruction);
	fputs(", \"function\": ", stream);
	json_write_string(stream, step->function);
	fputs(", \"file\": ", stream);
	json_write_string(stream, step->file);
	write_number(stream, "line", step->line);
	fputc('}', stream);
}

/* The summary is the symptom, and then the cause or why that was not found. */
static void write_json(FILE *stream, const struct explanation *explanation)
{
	const struct explanation_step *first = explanation->steps.items;
	const struct explanation_step *last = vector_last(&explanation->steps);
	const char *ending = explanation->conclusion ?: last != first ? last->what : NULL;

	fputs("{\"summary\": \"", stream);
	text_write(stream, TEXT_JSON, first->what);
	if (ending) {
		fputc(' ', stream);
		text_write(stream, TEXT_JSON, ending);
	}
	fputs("\", \"steps\": [", stream);
	vector_for_each(step, &explanation->steps) {
		fputs(step == first ? "\n  " : ",\n  ", stream);
		write_step(stream, step);
	}
	fputs("\n]}\n", stream);
}

static struct bkt_error *explain(struct output *output, const char *path,
				 const struct input_options *input, bool as_json)
{
	CLEANUP(target_deinit) struct target target;
	CLEANUP(explanation_deinit) struct explanation explanation = { 0 };
	CLEANUP(source_cache_deinit) struct source_cache sources = { .trace = &target.trace };

	target_init(&target, &output->observer);
	TRY(target_open(&target, path, input));

	struct bkt_error *error = target_explain(&target, &explanation);
	output_flush(output);
	if (!as_json)
		print_explanation(output, &sources, &target, &explanation);
	else if (!error)
		write_json(output->results, &explanation);
	return error;
}

static int run_explain(int argc, char **argv, struct output *output)
{
	CLEANUP(input_options_deinit) struct input_options input = { 0 };
	bool as_json = false;
	int option;

	while ((option = input_next_option(&explain_subcommand, argc, argv, options,
					   OPTIONS_ANYWHERE, &input)) == OPTION_JSON)
		as_json = true;
	if (option != OPTIONS_END)
		return EXIT_USAGE;
	if (optind != argc - 1)
		return subcommand_usage_error(&explain_subcommand, "name one trace");

	signals_catch(SIGINT);
	return subcommand_finish(output, explain(output, argv[optind], &input, as_json));
}

const struct subcommand explain_subcommand = {
	.name = "explain",
	.summary = "Say why a recorded program failed, from the symptom to the cause",
	.usage = "[--json] [INPUT-OPTIONS] TRACE",
	.help = "  --json               print one JSON object\n"
		"\n"
		"It says most about a recording from 'backtrail record --full'. In a directory of\n"
		"recordings, it takes the process that failed.\n"
		"\n" INPUT_OPTIONS_HELP "\n"
		"Example:\n"
		"  backtrail explain bug.trail\n",
	.run = run_explain,
};

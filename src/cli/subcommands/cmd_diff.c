#include <errno.h>

#include "replay/compare/compare.h"
#include "replay/image/symbol_files.h"
#include "src/cli/base/number.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/subcommands/diff_report.h"
#include "src/cli/subcommands/input.h"

enum {
	OPTION_JSON = 0x100,
	OPTION_FROM,
	OPTION_LIBRARIES,
	OPTION_LIMIT,

	DEFAULT_LIMIT = 10000,

	/* As diff(1) has them. */
	EXIT_DIFFERENT = 1,
	EXIT_TROUBLE = 2,
};

static const struct option options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "from", required_argument, NULL, OPTION_FROM },
	{ "libraries", no_argument, NULL, OPTION_LIBRARIES },
	{ "limit", required_argument, NULL, OPTION_LIMIT },
	INPUT_OPTION_ROWS,
	{ 0 },
};

struct request {
	struct input_options input;
	struct compare_options options;
	struct location_spec from;
	code_range_vector starts[SIDES];
	bool as_json;
};

static void request_deinit(struct request *request)
{
	for (size_t side = 0; side < SIDES; side++) {
		trace_destroy(request->options.traces[side].trace);
		vector_deinit(&request->starts[side]);
	}
	location_spec_deinit(&request->from);
	input_options_deinit(&request->input);
}

static bool parse_options(int argc, char **argv, struct request *ret)
{
	struct bkt_error *error = NULL;

	while (!error) {
		switch (input_next_option(&diff_subcommand, argc, argv, options, OPTIONS_ANYWHERE,
					  &ret->input)) {
		case OPTION_JSON:
			ret->as_json = true;
			break;
		case OPTION_FROM:
			location_spec_deinit(&ret->from);
			error = error_wrap(parse_plain_location(optarg, &ret->from), "--from");
			break;
		case OPTION_LIBRARIES:
			ret->options.owns_libraries = true;
			break;
		case OPTION_LIMIT:
			error = error_wrap(number_parse(optarg, &ret->options.limit), "--limit");
			ret->options.limit = ret->options.limit ?: UINT64_MAX;
			break;
		case OPTIONS_END:
			if (optind == argc - SIDES)
				return true;
			error = error_new(BKT_ERROR_INVALID, "name two traces");
			break;
		default:
			return false;
		}
	}
	subcommand_usage_error(&diff_subcommand, "%s", error->message);
	error_free(error);
	return false;
}

static struct bkt_error *open_side(struct request *request, size_t side, const char *path,
				   const struct observer *observer)
{
	CLEANUP(location_search_deinit) struct location_search search = { 0 };
	struct compared_trace *compared = &request->options.traces[side];
	code_range_vector *starts = &request->starts[side];

	compared->name = path;
	TRY(trace_open(path, &request->input, observer, &compared->trace));
	if (!request->from.name && !request->from.file)
		return NULL;

	TRY(location_search(compared->trace->image, &request->from, &search));
	if (!search.sites.count)
		return error_wrap(location_not_found(&request->from, &search), "%s", path);
	TRY(sites_ranges(&search.sites, starts));
	compared->starts = starts->items;
	compared->start_count = starts->count;
	return NULL;
}

/* A library may have been loaded in only one of the runs. */
static struct bkt_error *check_given_files(const struct request *request)
{
	const struct compared_trace *traces = request->options.traces;

	vector_for_each(file, &request->input.code_files) {
		struct bkt_error *errors[SIDES] = { 0 };

		for (size_t side = 0; side < SIDES && file->is_elf; side++) {
			if (trace_is_trail(traces[side].trace))
				errors[side] =
					image_give_file(traces[side].trace->image, file->path);
		}
		if (errors[0] && errors[1])
			return error_first(errors[0], errors[1]);
		error_free(errors[0] ?: errors[1]);
	}
	return NULL;
}

static struct bkt_error *diff(struct request *request, char **paths, struct output *output,
			      bool *differs)
{
	CLEANUP(comparison_deinit) struct comparison comparison = { 0 };

	request->input.is_shared = true;
	for (size_t side = 0; side < SIDES; side++)
		TRY(open_side(request, side, paths[side], &output->observer));
	TRY(check_given_files(request));
	TRY(compare_traces(&request->options, &comparison));
	output_flush(output);
	*differs = comparison_differs(&comparison);
	if (request->as_json)
		TRY(diff_write_json(output->results, &request->options, &comparison));
	else
		TRY(diff_print(output, &request->options, &comparison));
	if (fflush(output->results) != 0 || ferror(output->results))
		return error_system(output->errnum ?: errno, "cannot write the output");
	return NULL;
}

static int run_diff(int argc, char **argv, struct output *output)
{
	CLEANUP(request_deinit) struct request request = { .options.limit = DEFAULT_LIMIT };
	bool differs = false;

	if (!parse_options(argc, argv, &request))
		return EXIT_USAGE;
	if (subcommand_finish(output, diff(&request, argv + optind, output, &differs)))
		return EXIT_TROUBLE;
	return differs ? EXIT_DIFFERENT : EXIT_SUCCESS;
}

const struct subcommand diff_subcommand = {
	.name = "diff",
	.summary = "Show where two runs of one program take different paths",
	.usage = "[OPTION...] [INPUT-OPTIONS] GOOD BAD",
	.help = "  --from LOCATION      start where each run first reaches FUNCTION or FILE:LINE\n"
		"  --libraries          count branches in libraries and system headers too\n"
		"  --limit N            stop after N differences (default 10000; 0 for all)\n"
		"  --json               print one JSON object\n"
		"\n"
		"GOOD and BAD are traces of the same build. The exit status is 0 if they do not\n"
		"differ, 1 if they do, and 2 if they cannot be compared.\n"
		"\n" INPUT_OPTIONS_HELP "\n"
		"Examples:\n"
		"  backtrail diff good.trail bad.trail\n"
		"  backtrail diff --from parse_header --json good.trail bad.trail\n",
	.run = run_diff,
};

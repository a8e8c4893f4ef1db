#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "replay/format/export/export.h"
#include "src/cli/base/number.h"
#include "src/cli/base/signals.h"
#include "src/cli/subcommands/input.h"
#include "src/target/syscalls/exported.h"

enum {
	OPTION_FORMAT = 0x100,
	OPTION_THREAD,
	OPTION_RANGE,
	OPTION_SKIP,
	OPTION_SHORT_NAMES,
	OPTION_INLINED,
	OPTION_WALL_TIME,
	STREAM_BUFFER_SIZE = 64 * 1024,
};

struct request {
	const struct export_format *format;
	const char *path; /* NULL for standard output. */
	struct skip_list skips;
	struct export export;
};

static void request_deinit(struct request *request)
{
	skip_list_deinit(&request->skips);
}

static const struct option options[] = {
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "thread", required_argument, NULL, OPTION_THREAD },
	{ "range", required_argument, NULL, OPTION_RANGE },
	{ "skip", required_argument, NULL, OPTION_SKIP },
	{ "short-names", no_argument, NULL, OPTION_SHORT_NAMES },
	{ "inlined", no_argument, NULL, OPTION_INLINED },
	{ "wall-time", no_argument, NULL, OPTION_WALL_TIME },
	{ "output", required_argument, NULL, 'o' },
	INPUT_OPTION_ROWS,
	{ 0 },
};

static void wrong_format(const char *name)
{
	const struct export_format *format;

	if (name)
		subcommand_usage_error(&export_subcommand, "there is no format '%s'", name);
	else
		subcommand_usage_error(&export_subcommand, "--format is missing");
	fputs("Formats:\n", stderr);
	for (size_t i = 0; (format = export_format_at(i)); i++)
		fprintf(stderr, "  %-10s %s\n", format->name, format->summary);
}

static struct bkt_error *parse_thread(const char *text, struct export *export)
{
	uint64_t number = 0;

	TRY(number_parse(text, &number));
	if (number == 0 || number > UINT32_MAX)
		return error_new(BKT_ERROR_INVALID, "%s is no thread number: they start at 1",
				 text);
	export->thread = (uint32_t)number;
	return NULL;
}

static struct bkt_error *parse_range(char *text, struct export *export)
{
	char *comma = strchr(text, ',');

	if (!comma)
		return error_new(BKT_ERROR_INVALID, "'%s' is not FIRST,LAST", text);
	*comma = '\0';
	TRY(number_parse(text_trim(text), &export->first));
	TRY(number_parse(text_trim(comma + 1), &export->last));
	if (export->first == 0)
		return error_new(BKT_ERROR_INVALID, "instructions are numbered from 1");
	if (export->last < export->first)
		return error_new(BKT_ERROR_INVALID, "it ends before it begins");
	return NULL;
}

static int check_view(const struct request *request)
{
	const struct export_format *format = request->format;
	bool lacks_skips = request->skips.entries.count && !format->takes_skips;

	if (request->export.has_wall_time && format != &perfetto_export)
		return subcommand_usage_error(&export_subcommand,
					      "--wall-time does not apply to the format %s",
					      format->name);
	if (!lacks_skips && (!request->export.view.shows_inlined || format->takes_inlined))
		return EXIT_SUCCESS;
	return subcommand_usage_error(&export_subcommand, "%s does not apply to the format %s",
				      lacks_skips ? "--skip" : "--inlined", format->name);
}

static int parse_options(int argc, char **argv, struct input_options *input, struct request *ret)
{
	const char *format = NULL;

	for (;;) {
		struct bkt_error *error = NULL;

		switch (input_next_option(&export_subcommand, argc, argv, options, OPTIONS_ANYWHERE,
					  input)) {
		case OPTION_FORMAT:
			format = optarg;
			break;
		case OPTION_THREAD:
			error = error_wrap(parse_thread(optarg, &ret->export), "--thread");
			break;
		case OPTION_RANGE:
			error = error_wrap(parse_range(optarg, &ret->export), "--range");
			break;
		case OPTION_SKIP:
			error = error_wrap(skip_list_add(&ret->skips, optarg), "--skip");
			break;
		case OPTION_SHORT_NAMES:
			ret->export.view.short_names = true;
			break;
		case OPTION_INLINED:
			ret->export.view.shows_inlined = true;
			break;
		case OPTION_WALL_TIME:
			ret->export.has_wall_time = true;
			break;
		case 'o':
			ret->path = strcmp(optarg, "-") == 0 ? NULL : optarg;
			break;
		case OPTIONS_END:
			ret->format = format ? export_format_find(format) : NULL;
			if (ret->format)
				return check_view(ret);
			wrong_format(format);
			return EXIT_USAGE;
		default:
			return EXIT_USAGE;
		}
		if (error) {
			subcommand_usage_error(&export_subcommand, "%s", error->message);
			error_free(error);
			return EXIT_USAGE;
		}
	}
}

static struct bkt_error *export_to(struct request *request, int fd, const char *name)
{
	AUTO_FREE char *buffer = malloc(STREAM_BUFFER_SIZE);
	AUTO_FCLOSE FILE *stream = NULL;

	if (!buffer)
		return error_no_memory();
	if (request->format->is_binary && isatty(fd))
		return error_new(BKT_ERROR_INVALID, "%s is a binary format: name a file with -o",
				 request->format->name);
	stream = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
	if (!stream)
		return error_system(errno, "cannot write %s", name);
	setvbuf(stream, buffer, _IOFBF, STREAM_BUFFER_SIZE);
	request->export.stream = stream;
	request->export.stream_name = name;
	return export_write(request->format, request->export);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static struct bkt_error *export_to_file(struct request *request, const char *trace_path)
{
	if (is_same_file(request->path, trace_path))
		return error_new(BKT_ERROR_INVALID, "%s is the trace itself", request->path);

	CLEANUP(new_file_deinit) struct new_file file;

	/* So that an unfinished file is removed. */
	signals_catch(SIGINT);
	signals_catch(SIGTERM);
	signals_catch(SIGXFSZ);
	TRY(new_file_init(&file, request->path, new_file_usual_mode()));
	request->export.path = file.temporary ? request->path : NULL;
	TRY(export_to(request, file.fd, request->path));
	return new_file_commit(&file);
}

static struct bkt_error *open_and_export(struct request request, const char *trace_path,
					 const struct input_options *input)
{
	CLEANUP(target_deinit) struct target target;
	CLEANUP(syscall_exporter_deinit) struct syscall_exporter exporter;

	target_init(&target, request.export.observer);
	syscall_exporter_init(&exporter, &target);
	TRY(target_open(&target, trace_path, input));
	request.export.trace = target.trace;
	request.export.syscalls = target_has_values(&target) ? &exporter.source : NULL;
	return request.path ? export_to_file(&request, trace_path)
			    : export_to(&request, STDOUT_FILENO, "the output");
}

static int run_export(int argc, char **argv, struct output *output)
{
	CLEANUP(input_options_deinit) struct input_options input = { 0 };
	CLEANUP(request_deinit)
	struct request request = {
		.export = { .first = 1,
			    .last = UINT64_MAX,
			    .view.skips = &request.skips,
			    .observer = &output->observer },
	};
	int status = parse_options(argc, argv, &input, &request);

	if (status != EXIT_SUCCESS)
		return status;
	if (optind != argc - 1)
		return subcommand_usage_error(&export_subcommand, "name one trace");

	/* Progress would be mixed up with the results. */
	if (!request.path && isatty(STDOUT_FILENO))
		output->shows_progress = false;
	signal(SIGPIPE, SIG_IGN);

	return subcommand_finish(output, open_and_export(request, argv[optind], &input));
}

const struct subcommand export_subcommand = {
	.name = "export",
	.summary = "Write a trace in a format that other tools read",
	.usage = "--format FORMAT [OPTION...] [INPUT-OPTIONS] TRACE",
	.help = "  --format addresses   the address of each instruction, one a line\n"
		"           jsonl       a JSON object for each call-history row, gap and event\n"
		"           perfetto    Chrome trace events, for ui.perfetto.dev\n"
		"           folded      call stacks with instruction counts, for flame graphs\n"
		"           perf        Intel PT in a perf.data, for perf script and perf report\n"
		"  --thread N           only thread N (default: all; for addresses, the first)\n"
		"  --range N,M          only instructions N to M\n"
		"  --skip WHAT          leave out what \"skip WHAT\" does: system, plt, a "
		"function,\n"
		"                       'file FILE', '-rfu REGEX' or '-gfi GLOB'; may be repeated\n"
		"  --short-names        no template arguments, parameters or hashes in names\n"
		"  --inlined            show inlined calls and mark tail calls (perfetto, folded)\n"
		"  --wall-time          put all threads on one axis of real time (perfetto)\n"
		"  -o, --output FILE    write FILE in place of standard output\n"
		"\n" INPUT_OPTIONS_HELP "\n"
		"Examples:\n"
		"  backtrail export --format folded prog.4711.trail | flamegraph.pl > prog.svg\n"
		"  backtrail export --format perfetto --thread 2 -o calls.json perf.data\n",
	.run = run_export,
};

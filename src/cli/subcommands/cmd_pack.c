#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "replay/format/open.h"
#include "replay/format/trail/trail_pack.h"
#include "src/cli/subcommands/subcommand.h"

static const struct option options[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "verbose", no_argument, NULL, 'v' },
	{ 0 },
};

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static struct bkt_error *pack_file(struct output *output, struct pack_request request)
{
	struct pack_result result;

	TRY(trail_pack(&request, &result));
	output_printf(output,
		      "Packed %zu ELF file%s, %zu debug file%s and %zu source%s into %s (%" PRIu64
		      " KiB).\n",
		      result.code_files, plural(result.code_files), result.debug_files,
		      plural(result.debug_files), result.sources, plural(result.sources),
		      request.output, howmany(result.size, KIB));
	return NULL;
}

static struct bkt_error *pack_member(struct output *output, struct pack_request request,
				     const char *name)
{
	AUTO_FREE char *from = text_format("%s/%s", request.path, name);
	AUTO_FREE char *to = text_format("%s/%s", request.output, name);

	request.path = from;
	request.output = to;
	return from && to ? pack_file(output, request) : error_no_memory();
}

/* Each file stands alone afterwards, as it did before. One that fails does not stop the others. */
static int pack_directory(struct output *output, struct pack_request request)
{
	CLEANUP(process_infos_deinit) process_info_vector processes = { 0 };
	struct bkt_error *error = process_tree_open(request.path, request.observer, &processes);
	int status = EXIT_SUCCESS;

	if (!error && mkdir(request.output, S_IRWXU) < 0 && errno != EEXIST)
		error = error_system(errno, "cannot create the directory '%s'", request.output);
	if (error)
		return subcommand_finish(output, error);
	vector_for_each(process, &processes) {
		error = process->file ? pack_member(output, request, process->file) : NULL;
		if (error && error->code == BKT_ERROR_INTERRUPTED)
			return subcommand_finish(output, error);
		status = subcommand_finish(output, error) ?: status;
	}
	return status;
}

static int run_pack(int argc, char **argv, struct output *output)
{
	struct pack_request request = { .observer = &output->observer };
	int option;

	while ((option = subcommand_next_option(&pack_subcommand, argc, argv, options,
						OPTIONS_ANYWHERE)) >= 0) {
		if (option == 'o')
			request.output = optarg;
		else
			request.names_all = true;
	}
	if (option != OPTIONS_END)
		return EXIT_USAGE;
	if (optind != argc - 1)
		return subcommand_usage_error(&pack_subcommand, "name one trace");

	request.path = argv[optind];
	request.output = request.output ?: request.path;
	signals_catch(SIGINT);
	signals_catch(SIGXFSZ);
	if (is_process_tree(request.path))
		return pack_directory(output, request);
	return subcommand_finish(output, pack_file(output, request));
}

const struct subcommand pack_subcommand = {
	.name = "pack",
	.summary = "Add the ELF files, debug files and sources to a recording",
	.usage = "[-v] [-o FILE] TRACE",
	.help = "  -o, --output FILE  write FILE, and leave TRACE as it is\n"
		"  -v, --verbose      name every missing file, even where there are many\n"
		"\n"
		"TRACE is a .trail file, or a directory of them; FILE is then a directory too.\n"
		"The result can be debugged where none of the program's files exist. Each file\n"
		"that is missing or has changed is named.\n"
		"\n"
		"Example:\n"
		"  backtrail pack -o for-review.trail bug.trail\n",
	.run = run_pack,
};

#include <errno.h>
#include <string.h>

#include "replay/api/value_protocol.h"
#include "replay/base/util.h"
#include "src/cli/base/logging.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/cli/value_server.h"

static const struct subcommand *const subcommands[] = {
	&debug_subcommand,   &record_subcommand,
	&explain_subcommand, &replay_subcommand,
	&info_subcommand,    &verify_subcommand,
	&diff_subcommand,    &export_subcommand,
	&pack_subcommand,    &gdb_subcommand,
	&lldb_subcommand,    &serve_subcommand,
	&doctor_subcommand,  NULL,
};

static const char examples[] =
	"Examples:\n"
	"  backtrail record --on-crash -- ./server   after a crash, say how it got there\n"
	"  backtrail explain bug.trail               after record --full, find the cause\n"
	"  backtrail replay server.4711.trail        walk back through that recording\n"
	"  backtrail debug ./prog input.txt          then: start, record btrace,\n"
	"                                            continue, call-history, reverse-step\n"
	"\n"
	"'backtrail COMMAND --help' describes a command; --version prints the version.\n";

static void print_help(FILE *stream)
{
	fputs("Usage: backtrail COMMAND [ARG...]\n"
	      "Record the branches that a program takes, and step through them both ways.\n"
	      "\n"
	      "Commands:\n",
	      stream);
	for (size_t i = 0; subcommands[i]; i++)
		fprintf(stream, "  %-8s %s\n", subcommands[i]->name, subcommands[i]->summary);
	fprintf(stream, "\n%s", examples);
}

static const struct subcommand *find_subcommand(const char *name)
{
	for (size_t i = 0; subcommands[i]; i++) {
		if (strcmp(subcommands[i]->name, name) == 0)
			return subcommands[i];
	}
	return NULL;
}

static int run(int argc, char **argv, struct output *output)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}

	const char *name = argv[1];
	if (strcmp(name, VALUE_SERVER_OPTION) == 0)
		return value_server_run();
	if (strcmp(name, "--version") == 0) {
		puts(PACKAGE_STRING);
		return EXIT_SUCCESS;
	}
	if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
		if (argc == 2) {
			print_help(stdout);
			return EXIT_SUCCESS;
		}
		static char help_option[] = "--help";
		name = argv[1] = argv[2];
		argv[2] = help_option;
	}

	const struct subcommand *subcommand = find_subcommand(name);
	if (!subcommand) {
		output_notice(output, "backtrail: unknown %s '%s'. Try 'backtrail --help'.",
			      name[0] == '-' ? "option" : "command", name);
		return EXIT_USAGE;
	}
	return subcommand->run(argc - 1, argv + 1, output);
}

int main(int argc, char **argv)
{
	struct output output;

	output_init(&output, stdout);

	struct bkt_error *error = logging_init();
	int status = error ? subcommand_finish(&output, error) : run(argc, argv, &output);
	if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS)
		status = subcommand_finish(
			&output, error_system(output.errnum ?: errno, "cannot write the output"));
	output_deinit(&output);
	return status;
}

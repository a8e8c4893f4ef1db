#include "src/cli/subcommands/subcommand.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "replay/base/text.h"
#include "replay/base/util.h"

enum {
	MAX_SHORT_OPTIONS = 64,
};

static void print_usage(FILE *stream, const struct subcommand *subcommand)
{
	fprintf(stream, "Usage: backtrail %s%s%s\n", subcommand->name,
		*subcommand->usage ? " " : "", subcommand->usage);
}

static void list_short_options(const struct option *options, enum option_style style, char *letters)
{
	letters = stpcpy(letters, style == OPTIONS_FIRST ? "+:" : ":");
	for (; options->name; options++) {
		if (options->val > CHAR_MAX || !isalpha(options->val))
			continue;
		*letters++ = (char)options->val;
		if (options->has_arg == required_argument)
			*letters++ = ':';
	}
	*letters = '\0';
}

static bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-help") == 0 || strcmp(word, "-h") == 0;
}

int subcommand_next_option(const struct subcommand *subcommand, int argc, char **argv,
			   const struct option *options, enum option_style style)
{
	char letters[MAX_SHORT_OPTIONS];

	list_short_options(options, style, letters);
	opterr = 0;

	int option = getopt_long_only(argc, argv, letters, options, NULL);
	if (option != '?' && option != ':')
		return option;

	const char *word = argv[optind - 1];
	if (asks_for_help(word)) {
		print_usage(stdout, subcommand);
		printf("%s.\n\n%s", subcommand->summary, subcommand->help);
		exit(EXIT_SUCCESS);
	}
	if (option == ':')
		subcommand_usage_error(subcommand, "option '%s' needs an argument", word);
	else if (optopt && optopt <= CHAR_MAX && !text_starts_with(word, "--"))
		subcommand_usage_error(subcommand, "unknown option '-%c'", optopt);
	else
		subcommand_usage_error(subcommand, "unknown option '%s'", word);
	return OPTIONS_BAD;
}

int subcommand_usage_error(const struct subcommand *subcommand, const char *format, ...)
{
	AUTO_FREE char *message = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);

	fprintf(stderr, "backtrail %s: ", subcommand->name);
	text_write(stderr, TEXT_TERMINAL, message ? message : format);
	fputc('\n', stderr);
	print_usage(stderr, subcommand);
	return EXIT_USAGE;
}

int subcommand_finish(struct output *output, struct bkt_error *error)
{
	if (!error)
		return EXIT_SUCCESS;

	/* A closed pipe is no failure: the reader, such as head, wants no more. */
	bool reader_left = error->errnum == EPIPE;
	if (!reader_left)
		output_notice(output, "backtrail: %s", error->message);
	error_free(error);
	return reader_left ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* What the subcommands share. Each has a file cmd_NAME.c, a line here and a row in main.c. */
#ifndef BACKTRAIL_CLI_SUBCOMMANDS_SUBCOMMAND_H
#define BACKTRAIL_CLI_SUBCOMMANDS_SUBCOMMAND_H

#include <getopt.h>

#include "src/cli/base/output.h"
#include "src/cli/base/signals.h"

enum {
	EXIT_USAGE = 2,
};

/* From subcommand_next_option(). */
enum {
	OPTIONS_END = -1,
	OPTIONS_BAD = -2, /* The message is printed: return EXIT_USAGE. */
};

enum option_style {
	OPTIONS_ANYWHERE,
	OPTIONS_FIRST, /* What follows the first operand is a program's own. */
};

struct subcommand {
	const char *name;
	const char *summary;
	const char *usage; /* What follows "backtrail NAME". */
	const char *help;  /* Options and examples. */
	/* ARGV[0] is the name. Returns the exit status. */
	int (*run)(int argc, char **argv, struct output *output);
};

extern const struct subcommand debug_subcommand;
extern const struct subcommand record_subcommand;
extern const struct subcommand replay_subcommand;
extern const struct subcommand info_subcommand;
extern const struct subcommand explain_subcommand;
extern const struct subcommand verify_subcommand;
extern const struct subcommand diff_subcommand;
extern const struct subcommand export_subcommand;
extern const struct subcommand pack_subcommand;
extern const struct subcommand gdb_subcommand;
extern const struct subcommand lldb_subcommand;
extern const struct subcommand serve_subcommand;
extern const struct subcommand doctor_subcommand;

/*
 * The `val` of the next of OPTIONS, with its argument in optarg; operands are left from optind on.
 * One dash or two will do, and an option whose `val` is a letter has that as a short form. It
 * answers --help itself, and exits.
 */
int subcommand_next_option(const struct subcommand *subcommand, int argc, char **argv,
			   const struct option *options, enum option_style style);

/* Prints the message and the usage line. Returns EXIT_USAGE. */
PRINTF_LIKE(2)
int subcommand_usage_error(const struct subcommand *subcommand, const char *format, ...);

/* The exit status for ERROR, which is printed and freed. NULL is success. */
int subcommand_finish(struct output *output, struct bkt_error *error);

#endif

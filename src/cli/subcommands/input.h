/* INPUT-OPTIONS, for the subcommands that open a trace. */
#ifndef BACKTRAIL_CLI_SUBCOMMANDS_INPUT_H
#define BACKTRAIL_CLI_SUBCOMMANDS_INPUT_H

#include "replay/format/open.h"
#include "src/cli/subcommands/subcommand.h"

enum {
	OPTION_SYMFS = 0x1000,
	OPTION_ELF,
	OPTION_RAW,
	OPTION_CPU,
	OPTION_NEWEST,
};

/* clang-format off */
#define INPUT_OPTION_ROWS \
	{ "symfs", required_argument, NULL, OPTION_SYMFS }, \
	{ "elf", required_argument, NULL, OPTION_ELF }, \
	{ "raw", required_argument, NULL, OPTION_RAW }, \
	{ "cpu", required_argument, NULL, OPTION_CPU }, \
	{ "newest", required_argument, NULL, OPTION_NEWEST }
/* clang-format on */

#define INPUT_OPTIONS_HELP                                                                         \
	"TRACE is a .trail file, a perf.data (- for a pipe), a CoreSight snapshot\n"               \
	"directory, a trace bundle of LLDB, or raw Intel PT. Input options:\n"                     \
	"  --symfs DIR          look for the traced machine's files under DIR\n"                   \
	"  --elf FILE[:BASE]    take code and symbols from this ELF file, loaded at BASE\n"        \
	"  --raw FILE:ADDRESS   take code from these raw bytes, loaded at ADDRESS\n"               \
	"  --cpu F/M[/S]        family, model and stepping of the traced Intel CPU\n"              \
	"  --newest SIZE        decode only the last SIZE bytes of each ring of Intel PT\n"

void input_options_deinit(struct input_options *options);

/* Like subcommand_next_option(), but takes INPUT_OPTION_ROWS into INPUT by itself. */
int input_next_option(const struct subcommand *subcommand, int argc, char **argv,
		      const struct option *options, enum option_style style,
		      struct input_options *input);

#endif

/* What `backtrail diff` prints. */
#ifndef BACKTRAIL_CLI_SUBCOMMANDS_DIFF_REPORT_H
#define BACKTRAIL_CLI_SUBCOMMANDS_DIFF_REPORT_H

#include "replay/compare/compare.h"
#include "src/cli/base/output.h"

MUST_CHECK struct bkt_error *diff_print(struct output *output,
					const struct compare_options *options,
					const struct comparison *comparison);

MUST_CHECK struct bkt_error *diff_write_json(FILE *stream, const struct compare_options *options,
					     const struct comparison *comparison);

#endif

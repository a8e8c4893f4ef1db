/* Warns when a source file may not be the text that the code was compiled from. */
#ifndef BACKTRAIL_CLI_PROMPT_SOURCE_CHECK_H
#define BACKTRAIL_CLI_PROMPT_SOURCE_CHECK_H

#include <limits.h>

#include "replay/trace.h"
#include "src/cli/prompt/source_text.h"

/* The executable or library that a source line was compiled into. It may outlast its trace. */
struct binary {
	char path[PATH_MAX]; /* Empty if there is none. */
	struct build_id build_id;
};

void binary_init(struct binary *binary, const struct trace *trace, mapping_id mapping);

/* Prints at most one warning for each version of SOURCE. */
void source_warn_if_changed(struct source_text *source, const struct binary *binary,
			    const struct trace *trace, struct output *output);

#endif

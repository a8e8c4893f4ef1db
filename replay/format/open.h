/* Opens a trace in any format that we read, which is told by its content. */
#ifndef BACKTRAIL_FORMAT_OPEN_H
#define BACKTRAIL_FORMAT_OPEN_H

#include "replay/format/input_options.h"
#include "replay/format/process_tree.h"
#include "replay/trace.h"

/* A PATH of "-" is standard input. OPTIONS may be NULL. OBSERVER must outlast the trace. */
MUST_CHECK struct bkt_error *trace_open(const char *path, const struct input_options *options,
					const struct observer *observer, struct trace **ret);

/* Whether PATH is a directory with .trail files. trace_open() takes the one that matters most. */
bool is_process_tree(const char *path);

/* A file that cannot be opened is left out, with a notice. */
MUST_CHECK struct bkt_error *process_tree_open(const char *path, const struct observer *observer,
					       process_info_vector *ret);

/* Whether TRACE was opened from a .trail file. */
bool trace_is_trail(const struct trace *trace);

/* Whether opening TRACE left out some of its file, because of the options' NEWEST_SIZE. */
bool trace_is_newest_part(const struct trace *trace);

#endif

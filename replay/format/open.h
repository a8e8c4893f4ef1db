/* Opens a trace in any format that we read, which is told by its content. */
#ifndef BACKTRAIL_FORMAT_OPEN_H
#define BACKTRAIL_FORMAT_OPEN_H

#include "replay/format/input_options.h"
#include "replay/trace.h"

/* A PATH of "-" is standard input. OPTIONS may be NULL. OBSERVER must outlast the trace. */
MUST_CHECK struct bkt_error *trace_open(const char *path, const struct input_options *options,
					const struct observer *observer, struct trace **ret);

#endif

/* What a reader of trace files provides. Each has a line here and a row in open.c. */
#ifndef BACKTRAIL_FORMAT_FORMAT_H
#define BACKTRAIL_FORMAT_FORMAT_H

#include "replay/format/input_options.h"
#include "replay/trace.h"

enum {
	INPUT_HEAD_SIZE = 64 * 1024
};

/* It lasts until the reader returns. A pipe has been copied to a nameless temporary file. */
struct input {
	const char *path; /* For messages, and to find what lies in or beside it. */
	int fd;           /* A regular file or a directory. Duplicate it to keep it. */
	bool is_directory;
	uint64_t size;
	const uint8_t *head; /* The first bytes of a file. */
	size_t head_size;
	const struct input_options *options; /* Never NULL. */
	const struct observer *observer;
};

struct format {
	const char *name; /* It becomes the fact "format". */
	bool (*recognises)(const struct input *input);
	/* Makes the trace with trace_create(). The caller destroys *RET, after a failure too. */
	struct bkt_error *(*read)(const struct input *input, struct trace **ret);
};

extern const struct format bundle_format;
extern const struct format perf_format;
extern const struct format raw_pt_format;
extern const struct format snapshot_format;

extern const struct format trail_format;

#endif

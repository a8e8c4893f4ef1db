/* Adding files to a .trail file, and finding them there again. */
#ifndef BACKTRAIL_FORMAT_TRAIL_TRAIL_PACK_H
#define BACKTRAIL_FORMAT_TRAIL_TRAIL_PACK_H

#include "replay/format/format.h"
#include "replay/format/trail/trail.h"

struct pack_request {
	const char *path;
	const char *output; /* It may be PATH, and is replaced only if all goes well. */
	bool names_all;     /* Of the files that are missing, however many a module has. */
	const struct observer *observer;
};

struct pack_result {
	size_t code_files;
	size_t debug_files;
	size_t sources;
	uint64_t size; /* Of the packed recording. */
};

/* Copies a recording, with the files that a debugger needs. What is missing gets a notice. */
MUST_CHECK struct bkt_error *trail_pack(const struct pack_request *request,
					struct pack_result *ret);

/* trail_read.c: an index of the records that can be read. *LACKS_END says that it is cut short. */
MUST_CHECK struct bkt_error *trail_read_index(const struct input *input, struct writer *ret,
					      bool *lacks_end);

/* trail_packed_read.c: takes RECORD into TRACE->packed, if it is of that kind. */
MUST_CHECK struct bkt_error *trail_load_packed(const struct input *input, struct trace *trace,
					       const struct trail_record *record);

#endif

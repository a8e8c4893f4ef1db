/*
 * perf reads code from the files that a recording maps. This writes mappings under which each run
 * has the bytes that it had. Code that is in no file goes into one beside the export.
 */
#ifndef BACKTRAIL_FORMAT_EXPORT_PERF_WRITE_CODE_H
#define BACKTRAIL_FORMAT_EXPORT_PERF_WRITE_CODE_H

#include "replay/format/export/perf_write.h"

struct perf_mapper;

enum mapping_need {
	NEEDS_NOTHING,
	NEEDS_NEW_TIME, /* It replaces other code, so earlier trace needs an earlier time. */
	NEEDS_FILE,     /* The code is in no file, and there is nowhere to put it. */
};

MUST_CHECK struct bkt_error *perf_mapper_create(const struct export *export,
						struct perf_writer *writer,
						struct perf_mapper **ret);
void perf_mapper_destroy(struct perf_mapper *mapper);

/* For a new process, or after exec. */
void perf_mapper_reset(struct perf_mapper *mapper);

/*
 * Readers take the first file that a process maps for its program, though the loader runs first.
 * So call this before any run is mapped. It does nothing if PATH is given and is another program.
 */
MUST_CHECK struct bkt_error *perf_mapper_map_program(struct perf_mapper *mapper, const char *path);

/*
 * Maps RUN's SIZE bytes, or says what is needed first. With HAS_NEW_TIME, it may replace other
 * code.
 */
MUST_CHECK struct bkt_error *perf_mapper_map(struct perf_mapper *mapper, const struct run *run,
					     size_t size, bool has_new_time,
					     enum mapping_need *ret);

#endif

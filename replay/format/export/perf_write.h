/* Writes a perf.data file of Intel PT, with a buffer for each thread. */
#ifndef BACKTRAIL_FORMAT_EXPORT_PERF_WRITE_H
#define BACKTRAIL_FORMAT_EXPORT_PERF_WRITE_H

#include "replay/base/writer.h"
#include "replay/format/export/export.h"

/* The header comes first and holds the size, so the records wait in a temporary file. */
struct perf_writer {
	int fd;
	uint64_t size;
	struct writer records; /* Those that are not in the file yet. */
	struct writer build_ids;

	/* For the records that follow. A time is also the count of the time-stamp counter. */
	int32_t pid;
	int32_t tid;
	uint64_t time;
	uint32_t ring;
	uint64_t ring_offset;
};

/* After a failure too, deinit it. */
MUST_CHECK struct bkt_error *perf_writer_init(struct perf_writer *writer);
void perf_writer_deinit(struct perf_writer *writer);

/* A failure of these shows later. */
void perf_write_name(struct perf_writer *writer, const char *name, bool is_exec);
void perf_write_mapping(struct perf_writer *writer, const char *path, struct space_range range,
			uint64_t file_offset);
void perf_write_build_id(struct perf_writer *writer, const char *path, const struct build_id *id);

/* BYTES are whole packets. */
MUST_CHECK struct bkt_error *perf_write_trace(struct perf_writer *writer, const uint8_t *bytes,
					      size_t size);

MUST_CHECK struct bkt_error *perf_writer_finish(struct perf_writer *writer,
						const struct export *export);

#endif

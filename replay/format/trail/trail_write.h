/* Writes the records of a .trail file. It never seeks. */
#ifndef BACKTRAIL_FORMAT_TRAIL_TRAIL_WRITE_H
#define BACKTRAIL_FORMAT_TRAIL_TRAIL_WRITE_H

#include "replay/format/trail/trail_catalog.h"
#include "replay/values/values.h"

/* The body of a catalog or an index. */
struct trail_body {
	byte_vector bytes;
	uint32_t plain_size;
};

/* Set FD, NAME and CATALOG.trace, and zero the rest. */
struct trail_writer {
	int fd;
	const char *name;
	struct catalog_writer catalog;
	uint64_t offset;
	struct writer head;
	struct writer record;
	struct writer index;
	VECTOR(struct trail_body) catalogs; /* They are written again at the end. */
	uint64_t catalogs_size;
	struct log_position log_end; /* As the file has it. */
};

void trail_writer_deinit(struct trail_writer *writer);

MUST_CHECK struct bkt_error *trail_write_header(struct trail_writer *writer, uint32_t version);

/* Sets the offset of RECORD. */
MUST_CHECK struct bkt_error *trail_write_record(struct trail_writer *writer,
						struct trail_record *record, const uint8_t *body);

/* A record whose head is what has been written to WRITER->head. */
MUST_CHECK struct bkt_error *trail_write_with_head(struct trail_writer *writer,
						   enum trail_record_kind kind, const uint8_t *body,
						   size_t body_size, struct trail_record *ret);

/* Writes the index of all records so far, and the trailer. */
MUST_CHECK struct bkt_error *trail_write_index(struct trail_writer *writer);

/* Writes the items that have been added to the catalog since the last call. */
MUST_CHECK struct bkt_error *trail_write_catalog(struct trail_writer *writer);

/* PACKED is CHUNK's bytes. *RET says where they went. */
MUST_CHECK struct bkt_error *trail_write_chunk(struct trail_writer *writer,
					       const struct chunk *chunk,
					       struct packed_chunk packed,
					       struct trail_record *ret);

/* Writes the end of THREAD ahead of the others'. Its chunks have all been written. */
MUST_CHECK struct bkt_error *trail_write_dropped_thread(struct trail_writer *writer,
							const struct trace_thread *thread);

/* Writes what follows the last finished chunk. All histories are sealed. */
MUST_CHECK struct bkt_error *trail_write_end(struct trail_writer *writer);

#endif

/* The catalog of a .trail file: everything but the chunks, as a list of items that only grows. */
#ifndef BACKTRAIL_FORMAT_TRAIL_TRAIL_CATALOG_H
#define BACKTRAIL_FORMAT_TRAIL_TRAIL_CATALOG_H

#include "replay/format/trail/trail.h"

/* What has been written so far. Set TRACE, and zero the rest. */
struct catalog_writer {
	struct trace *trace;
	struct writer items; /* New ones, which the caller takes away. */
	struct writer item;
	struct hash_map modules; /* Their numbers, by address. */
	size_t mappings;
	size_t functions;
	run_id runs;
	uint64_t run_address;
	uint64_t program_hash;
	uint32_t last_thread;
	struct hash_map thread_hashes; /* By id. */
	uint64_t departed_threads;     /* The trace has dropped them, but they are in this file. */
};

void catalog_writer_deinit(struct catalog_writer *catalog);

/* Adds what a chunk can need: new code, and new threads. */
MUST_CHECK struct bkt_error *catalog_add_new(struct catalog_writer *catalog);

/* Also adds whatever has changed about the program and its threads. */
MUST_CHECK struct bkt_error *catalog_add_changes(struct catalog_writer *catalog);

/* Also adds each thread's state at its end position. */
MUST_CHECK struct bkt_error *catalog_add_ends(struct catalog_writer *catalog);

/* Adds what is new, and all about THREAD, which the trace is about to drop. */
MUST_CHECK struct bkt_error *catalog_add_dropped_thread(struct catalog_writer *catalog,
							const struct trace_thread *thread);

/* Set TRACE, which is new, and zero the rest. */
struct catalog_reader {
	struct trace *trace;
	VECTOR(struct module *) modules;
	uint64_t run_address;
};

void catalog_reader_deinit(struct catalog_reader *catalog);

/* Adds ITEMS to the trace. */
MUST_CHECK struct bkt_error *catalog_read(struct catalog_reader *catalog, struct reader *items);

#endif

/* Taking values apart for a .trail file, and building them over such a file. */
#ifndef BACKTRAIL_VALUES_SAVED_H
#define BACKTRAIL_VALUES_SAVED_H

#include "replay/values/blocks.h"
#include "replay/values/values.h"

struct block_store *values_blocks(struct values *values);

/* Afterwards all that has been added lies in finished blocks. */
MUST_CHECK struct bkt_error *values_flush(struct values *values);

/*
 * What a window has outside its blocks, as blocks for SINK: its pages, notes and base; or just the
 * notes. Other values give nothing.
 */
MUST_CHECK struct bkt_error *values_write_window_start(struct values *values,
						       struct block_sink sink,
						       const struct observer *observer);
MUST_CHECK struct bkt_error *values_write_window_notes(struct values *values,
						       struct block_sink sink);

/* Empty values, whose blocks lie in FD. It is duplicated. */
MUST_CHECK struct bkt_error *values_create_over_file(int fd, const char *name, struct values **ret);

/* SHAPE has its kind, place, size and checksum. A useless one is left out, with a notice. */
MUST_CHECK struct bkt_error *values_restore_block(struct values *values,
						  const struct stored_block *shape,
						  const uint8_t *head,
						  const struct observer *observer);

/* The log reaches END, or the last checkpoint. BKT_ERROR_BAD_DATA if no value can be known. */
MUST_CHECK struct bkt_error *values_finish_restoring(struct values *values,
						     struct log_position end);

/* Ends the log before any thread runs past the number that HISTORY_END gives for it. */
MUST_CHECK struct bkt_error *
values_cut_to_histories(struct values *values,
			uint64_t (*history_end)(void *context, uint32_t thread), void *context);

struct values_stats {
	uint64_t syscalls;
	uint64_t pages;
	/* As they are stored. */
	uint64_t event_bytes;
	uint64_t result_bytes;
	uint64_t page_bytes;
	uint64_t checkpoint_bytes; /* With the notes. */
};

/* Counts the finished blocks, from their heads. */
struct values_stats values_stats(const struct values *values);

/* Tests the checksums of all finished blocks, with a notice for the first that fail. */
MUST_CHECK struct bkt_error *
values_check_blocks(struct values *values, const struct observer *observer, uint64_t *damaged);

#endif

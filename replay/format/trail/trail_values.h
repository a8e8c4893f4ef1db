/* The records that version 2 adds to a .trail file. */
#ifndef BACKTRAIL_FORMAT_TRAIL_TRAIL_VALUES_H
#define BACKTRAIL_FORMAT_TRAIL_TRAIL_VALUES_H

#include "replay/format/format.h"
#include "replay/format/trail/trail_write.h"
#include "replay/values/saved.h"

/* *RET is where its body went. */
MUST_CHECK struct bkt_error *trail_write_block(struct trail_writer *writer,
					       const struct stored_block *block,
					       const uint8_t *body, uint64_t *ret);

/* Writes what a window keeps outside its blocks, if VALUES are one. It comes before those. */
MUST_CHECK struct bkt_error *trail_write_window_start(struct trail_writer *writer,
						      struct values *values,
						      const struct observer *observer);

/* Writes all blocks of VALUES, which have been flushed. One that is damaged stays so. */
MUST_CHECK struct bkt_error *trail_copy_blocks(struct trail_writer *writer, struct values *values,
					       const struct observer *observer);

/* Says how far the log reaches, if that has changed. All its blocks have been written. */
MUST_CHECK struct bkt_error *trail_write_log_end(struct trail_writer *writer,
						 struct values *values);

/* The same, with a second copy of the notes. */
MUST_CHECK struct bkt_error *trail_finish_values(struct trail_writer *writer,
						 struct values *values);

/* Adds RECORD to VALUES, or to *END, if it is theirs. */
MUST_CHECK struct bkt_error *trail_load_values(const struct input *input, struct values *values,
					       const struct trail_record *record,
					       struct log_position *end);

/* After the last record, and the histories. Values that are of no use go, with a notice. */
MUST_CHECK struct bkt_error *trail_finish_loading_values(struct trace *trace,
							 struct log_position end, bool is_cut);

#endif

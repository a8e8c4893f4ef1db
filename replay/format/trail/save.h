/* Writes .trail files, with mode 0600. A failure leaves the trace as it was. */
#ifndef BACKTRAIL_FORMAT_TRAIL_SAVE_H
#define BACKTRAIL_FORMAT_TRAIL_SAVE_H

#include "replay/trace.h"

/* A file at PATH is replaced only by a complete one. It may be the one that TRACE is read from. */
MUST_CHECK struct bkt_error *trace_save(struct trace *trace, const char *path,
					const struct observer *observer);

/* Afterwards, saving TRACE as it is now needs none of the threads that work for it. */
MUST_CHECK struct bkt_error *trace_finish_compressing(struct trace *trace);

/* Saves to a new file in some directory that takes it, for when the place asked for has failed. */
MUST_CHECK struct bkt_error *trace_save_anywhere(struct trace *trace,
						 const struct observer *observer, char **ret);

/* Moves a growing trace's chunks to a file as they fill, so that its memory stays flat. */
struct trace_stream;

/*
 * The file appears at PATH at once, and can be opened whatever happens to us later. The trace must
 * have no instruction limit, and its histories must not restart. If a write fails there is a
 * notice, chunks stay in memory from then on, and finishing fails. trace_save() works meanwhile.
 * Values go to the file too, if the trace has them by now.
 */
MUST_CHECK struct bkt_error *trace_stream_start(struct trace *trace, const char *path,
						struct trace_stream **ret);

/* Writes what has been appended so far. Call it about once a second: it bounds what a kill loses.
 */
MUST_CHECK struct bkt_error *trace_stream_flush(struct trace_stream *stream);

/* Writes the rest, with the final registers and the index. It frees STREAM, even if it fails. */
MUST_CHECK struct bkt_error *trace_stream_finish(struct trace_stream *stream);

/* The same, but an earlier file comes back. *RET is where the new one is, or NULL for a pipe. */
MUST_CHECK struct bkt_error *trace_stream_finish_beside(struct trace_stream *stream, char **ret);

/* Deletes the file and frees STREAM. The trace stays readable. */
void trace_stream_discard(struct trace_stream *stream);

#endif

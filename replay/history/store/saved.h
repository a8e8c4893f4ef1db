/* Taking a history apart for a .trail file, and building one over such a file. */
#ifndef BACKTRAIL_HISTORY_STORE_SAVED_H
#define BACKTRAIL_HISTORY_STORE_SAVED_H

#include "replay/history/store/store.h"

/* Numbers and levels in a file stay below this, so that sums of them cannot overflow. */
#define MAX_SAVED_NUMBER ((uint64_t)1 << 61)

/*
 * The chunk for the end position of a history that has just been sealed. The caller frees
 * RET->packed.bytes.
 */
MUST_CHECK struct bkt_error *history_pack_end(struct history *history, struct chunk *ret);

/* Whether HEADER is safe to use. Its content is checked when that is read. */
bool chunk_header_is_valid(const struct chunk_header *header);

/*
 * Adds CHUNK, which lies in the store's file, to a history whose FIRST is set. Numbers that it
 * skips become a gap. BKT_ERROR_BAD_DATA if it cannot follow those before it.
 */
MUST_CHECK struct bkt_error *history_restore_chunk(struct history *history,
						   const struct chunk *chunk, bool is_end);

/* After the last chunk. */
MUST_CHECK struct bkt_error *history_finish_restoring(struct history *history);

/* Reads all chunks that lie in the file, so that the history's statistics count their damage. */
MUST_CHECK struct bkt_error *history_verify(struct history *history,
					    const struct observer *observer);

#endif

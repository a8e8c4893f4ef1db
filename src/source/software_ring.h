/*
 * The cyclic buffer of the sources that we feed ourselves: a ring of 32-bit words. A word is a run
 * id with RING_RUN set, or else a number that the source's decoder turns into run ids.
 */
#ifndef BACKTRAIL_SOURCE_SOFTWARE_RING_H
#define BACKTRAIL_SOURCE_SOFTWARE_RING_H

#include "src/source/source.h"

#define RING_RUN RUN_ID_LIMIT

enum {
	RING_PENDING_INSNS = 64
};

/* Appends what COUNT WORDS stand for to THREAD's history. */
typedef struct bkt_error *software_ring_decoder(struct source_thread *thread, const uint32_t *words,
						size_t count);

/* At TIME, the thread was OFFSET instructions past the words before POSITION. */
struct ring_timestamp {
	uint64_t position;
	int64_t time;
	int32_t offset;
};

struct software_ring {
	struct source_thread *thread;
	software_ring_decoder *decode; /* NULL if all words are run ids. */
	/* Gives a word for RUN that the decoder knows, or 0 to have it stored now. Optional. */
	struct bkt_error *(*encode)(struct source_thread *thread, const struct run *run,
				    uint32_t *ret);
	/* Likewise for MARK. */
	struct bkt_error *(*encode_mark)(struct source_thread *thread, const struct mark *mark,
					 uint32_t *ret);
	/* Appends to the history whatever comes before the ring's words. Optional. */
	struct bkt_error *(*read_earlier)(struct source_thread *thread);
	/* Adds the timestamps that the thread has taken by itself. Optional. */
	struct bkt_error *(*collect_timestamps)(struct source_thread *thread);
	uint32_t *words;
	size_t size; /* In words, a power of two. */
	size_t kept; /* At most SIZE. With more words unread than this, the ring has overflowed. */
	uint64_t head;          /* Words ever written. */
	uint64_t tail;          /* Words ever read or lost. */
	uint64_t lagging_words; /* How many more to read before we count as keeping up. */
	bool owes_gap;          /* Reading failed, so a gap must be appended next. */
	VECTOR(struct ring_timestamp) timestamps; /* The owner frees it. */
	size_t used_timestamps; /* At its front. The others are of unread words. */

	/* Stepped instructions that have not yet come to a branch. */
	struct run pending;
	size_t pending_size;
	uint8_t pending_code[RING_PENDING_INSNS * MAX_INSN_SIZE];
	uint8_t pending_sizes[RING_PENDING_INSNS];
};

/* The ring size in bytes that a setting of WANTED gives. */
uint64_t software_ring_round_size(uint64_t wanted);

MUST_CHECK struct bkt_error *software_ring_add_insn(struct software_ring *ring,
						    const struct run *insn);
MUST_CHECK struct bkt_error *software_ring_add_mark(struct software_ring *ring,
						    const struct mark *mark);

MUST_CHECK struct bkt_error *software_ring_add_timestamp(struct software_ring *ring,
							 struct ring_timestamp stamp);

/* The thread has stopped after writing the words before HEAD, and perhaps taking one back. */
MUST_CHECK struct bkt_error *software_ring_set_head(struct software_ring *ring, uint64_t head);

/* The thread is stopped, and the ring has all that it has run. */
MUST_CHECK struct bkt_error *software_ring_note_time(struct software_ring *ring);

/* Writes the pending instructions to the ring, before someone else writes to it. */
MUST_CHECK struct bkt_error *software_ring_flush(struct software_ring *ring);

/* Moves what is unread to WORDS, and not to the history. Older words may have been lost. */
MUST_CHECK struct bkt_error *software_ring_take_unread(struct software_ring *ring,
						       u32_vector *words, bool *has_overflowed);

/* Brings the history up to the head. */
MUST_CHECK struct bkt_error *software_ring_read(struct software_ring *ring);

#endif

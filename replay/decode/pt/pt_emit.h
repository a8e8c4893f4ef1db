/* Puts the items of PSB segments on the tracks of the threads that they belong to. */
#ifndef BACKTRAIL_DECODE_PT_PT_EMIT_H
#define BACKTRAIL_DECODE_PT_PT_EMIT_H

#include "replay/decode/pt/pt_shared.h"
#include "replay/decode/pt/pt_walk.h"

enum {
	PT_MEMO_BITS = 14,
};

/* The run ids of ranges that were seen lately. All zeros is empty. */
struct pt_memo {
	struct pt_memo_entry {
		uint64_t address;
		uint64_t version;
		uint32_t shape;
		run_id id;
	} entries[1 << PT_MEMO_BITS];
};

/* Fill in the first four members, and leave the rest zero. */
struct pt_emitter {
	struct pt_memo *memo;
	const struct pt_settings *settings;
	struct decoder_host host;
	uint64_t horizon;

	struct origin origin;
	struct destination destination; /* Its track is NULL at first. */
	bool is_lost;    /* A gap was the last thing, so other threads may have run unseen. */
	bool is_tracing; /* A range was the last thing, so the track may not know of a pause. */
	bool owes_gap;   /* Trace was lost before it was known whose it was. */
	bool was_inside; /* The address filters, since the last event. */
	bool is_outside; /* libipt has then followed the code out of them. */
	bool waits;
	uint64_t waits_for;
	uint64_t next_switch;       /* From this time on, the CPU may have had another thread. */
	pt_item_vector transaction; /* Ranges that are not yet committed or aborted. */
};

void pt_emitter_deinit(struct pt_emitter *emitter);

/* CAPTURE's origin, at the time that TSC stands for if that can be told. */
struct origin pt_emitter_origin(const struct pt_emitter *emitter, struct origin capture,
				uint64_t tsc);

/* Goes on to ORIGIN, unless it has to wait. */
MUST_CHECK struct bkt_error *pt_emitter_move(struct pt_emitter *emitter, struct origin origin);

/* Asks the host for the destination again: any other question to it makes the old one invalid. */
MUST_CHECK struct bkt_error *pt_emitter_refresh(struct pt_emitter *emitter);

/* Takes items up to the first time. Adds to *WEIGHT that of the items taken. */
MUST_CHECK struct bkt_error *pt_emitter_add(struct pt_emitter *emitter, const struct pt_item *items,
					    size_t count, size_t *taken, uint64_t *weight);

/* The trace does not go on from where it was. */
MUST_CHECK struct bkt_error *pt_emitter_break(struct pt_emitter *emitter, enum capture_start start);

/* No trace will follow. After a loss, the threads that still come to the CPU get a gap. */
MUST_CHECK struct bkt_error *pt_emitter_end(struct pt_emitter *emitter);

/* There is no more for now. LAST is the origin of the last capture. */
MUST_CHECK struct bkt_error *pt_emitter_finish(struct pt_emitter *emitter, struct origin last);

/* A measure of progress that does not depend on where libipt happens to end its blocks. */
static inline uint32_t pt_item_weight(const struct pt_item *item)
{
	return item->kind == ITEM_RANGE ? item->value : 1;
}

#endif

/*
 * Decodes one PSB segment, the trace from a PSB up to the next, into a list of items. PSB segments
 * do not depend on each other, and a walk touches nothing of the trace, so any thread can make one.
 */
#ifndef BACKTRAIL_DECODE_PT_PT_WALK_H
#define BACKTRAIL_DECODE_PT_PT_WALK_H

#include "replay/decode/pt/pt_code.h"
#include "replay/decode/pt/pt_scan.h"

struct psb_segment {
	byte_vector bytes;
	struct pt_header header;
	bool has_successor; /* The trace goes on after it, with nothing lost. */
	uint64_t next_ip;   /* From the successor's header. */
};

enum pt_item_kind {
	ITEM_RANGE,     /* VALUE instructions at ADDRESS. */
	ITEM_TIME,      /* Thread and code may change. ADDRESS is the TSC or 0, VALUE the offset. */
	ITEM_PAUSE,     /* For cause VALUE, with ADDRESS next to run, or 0. */
	ITEM_INTERRUPT, /* Before ADDRESS. */
	ITEM_COMMIT,    /* Of a transaction. */
	ITEM_ABORT,
	ITEM_OVERFLOW,     /* This and the rest are gaps. */
	ITEM_MISSING_CODE, /* At ADDRESS. */
	ITEM_GUEST,
	ITEM_LOST_CALLER,  /* A return at ADDRESS to a call that was made in missing code. */
	ITEM_ENDLESS_LOOP, /* At ADDRESS. */
	ITEM_ERROR,        /* libipt's error VALUE, near ADDRESS. */
};

struct pt_item {
	uint64_t address;
	uint32_t value;
	uint8_t kind;
	bool is_32_bit;
	bool in_transaction;
};

typedef VECTOR(struct pt_item) pt_item_vector;

enum pt_walk_state {
	WALK_DONE,
	WALK_STARTING,
	WALK_SYNCING,
	WALK_DECODING,
	WALK_SKIPPING, /* Over code that we do not have. */
	WALK_AT_TIP,   /* At a place where skipping may end. */
	WALK_STUCK,    /* Only the owner's thread can go on. */
};

/* Fill in the first four members, and leave the rest zero. */
struct pt_walk {
	struct pt_config config;
	struct pt_memory memory;
	bool skips_guests;
	bool stops_at_times; /* So that the view can be changed. */

	const struct psb_segment *psb_segment;
	const struct pt_view *view;
	enum pt_walk_state state;
	pt_item_vector *items;
	bool must_stop;
	bool is_out_of_memory;

	byte_vector buffer; /* The PSB segment, with room on both sides. */
	struct pt_block_decoder *decoder;
	int64_t decoder_start; /* The offset in the PSB segment of the decoder's buffer. */
	int status;
	enum pt_exec_mode mode;
	bool is_enabled;
	bool has_aborted;
	struct pt_block last;
	struct pt_item half; /* The start of a range that libipt split, unless its VALUE is 0. */

	/* For finding loops that use up no trace. */
	uint64_t loop_offset;
	uint64_t loop_start;
	size_t loop_count;
	size_t unproven;

	struct pt_config scan_config;
	struct pt_scanner scanner;
	uint64_t skip_from;
	uint64_t told_tsc;
	struct pt_tip tip;
};

static inline bool pt_is_libipt_2_0(void)
{
	struct pt_version version = pt_library_version();

	return version.major == 2 && version.minor == 0;
}

static inline bool pt_is_far_branch(enum pt_insn_class class)
{
	return class == ptic_far_call || class == ptic_far_jump || class == ptic_far_return;
}

void pt_walk_deinit(struct pt_walk *walk);

/* PSB_SEGMENT must last as long as the walk over it. */
void pt_walk_begin(struct pt_walk *walk, const struct psb_segment *psb_segment);

/*
 * Appends to ITEMS until there are about LIMIT, or the walk is done, is stuck or stops at a time.
 * The first item of a PSB segment is a time, which needs no VIEW.
 */
MUST_CHECK struct bkt_error *pt_walk_run(struct pt_walk *walk, const struct pt_view *view,
					 pt_item_vector *items, size_t limit);

#endif

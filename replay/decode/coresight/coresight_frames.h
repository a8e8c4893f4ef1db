/*
 * The CoreSight formatter's frames, in which a sink interleaves the bytes of several trace units.
 * OpenCSD has a deformatter too, but an error in one unit's bytes makes it reset all of them.
 */
#ifndef BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_FRAMES_H
#define BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_FRAMES_H

#include <stdint.h>

#include "replay/base/error.h"

enum {
	FRAME_SIZE = 16,
	NO_TRACE_ID = 0,
};

struct frame_sink {
	/* The next bytes of the unit with TRACE_ID. */
	struct bkt_error *(*data)(void *context, uint8_t trace_id, const uint8_t *bytes,
				  size_t size);
	/* What follows does not continue what came before. */
	struct bkt_error *(*barrier)(void *context);
	void *context;
};

/* All zeros is the state at the start of a buffer. */
struct deformatter {
	uint8_t trace_id;
	uint8_t sync_words; /* In a row. */
	uint8_t held;       /* Bytes of an unfinished frame. */
	uint8_t frame[FRAME_SIZE];
};

/* BYTES may begin and end anywhere in a frame. */
MUST_CHECK struct bkt_error *deformatter_feed(struct deformatter *deformatter, const uint8_t *bytes,
					      size_t size, const struct frame_sink *sink);

#endif

#include "replay/decode/coresight/coresight_frames.h"

#include <stdbool.h>
#include <string.h>

#include "replay/base/util.h"

enum {
	FLAGS_INDEX = FRAME_SIZE - 1,
	SYNC_WORDS_IN_BARRIER = 4,
	BATCH_SIZE = 4096,
};

static const uint8_t sync_word[] = { 0xff, 0xff, 0xff, 0x7f };

/* Bytes of one unit, collected so that its decoder is called seldom. */
struct batch {
	const struct frame_sink *sink;
	size_t size;
	uint8_t bytes[BATCH_SIZE];
};

static struct bkt_error *flush(const struct deformatter *deformatter, struct batch *batch)
{
	size_t size = batch->size;

	batch->size = 0;
	if (!size || deformatter->trace_id == NO_TRACE_ID)
		return NULL;
	return batch->sink->data(batch->sink->context, deformatter->trace_id, batch->bytes, size);
}

/*
 * Each even byte is a new ID, or data whose lowest bit is among the flags. The flag of a new ID
 * says that the next byte still belongs to the old one.
 */
static struct bkt_error *unpack(struct deformatter *deformatter, struct batch *batch)
{
	const uint8_t *frame = deformatter->frame;

	if (batch->size + FRAME_SIZE > BATCH_SIZE)
		TRY(flush(deformatter, batch));
	for (unsigned i = 0; i < FRAME_SIZE; i += 2) {
		bool flag = (frame[FLAGS_INDEX] >> (i / 2)) & 1;
		bool has_next = i + 1 < FLAGS_INDEX;

		if (!(frame[i] & 1)) {
			batch->bytes[batch->size++] = frame[i] | flag;
		} else if (frame[i] >> 1 != deformatter->trace_id) {
			if (flag && has_next) {
				batch->bytes[batch->size++] = frame[i + 1];
				has_next = false;
			}
			TRY(flush(deformatter, batch));
			deformatter->trace_id = frame[i] >> 1;
		}
		if (has_next)
			batch->bytes[batch->size++] = frame[i + 1];
	}
	return NULL;
}

/* A trace port pads with single sync words. Linux writes four over the frame after a loss. */
static struct bkt_error *skip_sync_word(struct deformatter *deformatter, struct batch *batch)
{
	deformatter->held -= sizeof(sync_word);
	memmove(deformatter->frame, deformatter->frame + sizeof(sync_word), deformatter->held);
	if (++deformatter->sync_words < SYNC_WORDS_IN_BARRIER)
		return NULL;

	TRY(flush(deformatter, batch));
	deformatter->sync_words = 0;
	deformatter->trace_id = NO_TRACE_ID;
	return batch->sink->barrier(batch->sink->context);
}

struct bkt_error *deformatter_feed(struct deformatter *deformatter, const uint8_t *bytes,
				   size_t size, const struct frame_sink *sink)
{
	struct batch batch;

	batch.sink = sink;
	batch.size = 0;
	while (size) {
		size_t taken = MIN(size, (size_t)FRAME_SIZE - deformatter->held);

		memcpy(deformatter->frame + deformatter->held, bytes, taken);
		deformatter->held += taken;
		bytes += taken;
		size -= taken;

		while (deformatter->held >= sizeof(sync_word) &&
		       memcmp(deformatter->frame, sync_word, sizeof(sync_word)) == 0)
			TRY(skip_sync_word(deformatter, &batch));
		if (deformatter->held == FRAME_SIZE) {
			deformatter->held = 0;
			deformatter->sync_words = 0;
			TRY(unpack(deformatter, &batch));
		}
	}
	return flush(deformatter, &batch);
}

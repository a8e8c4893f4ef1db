/* The bytes of one trace unit, and the decoder of its protocol. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_STREAM_H
#define BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_STREAM_H

#include "replay/decode/coresight/coresight_flow.h"
#include "replay/decode/coresight/coresight_unit.h"

#define UNIT_OVERFLOW_CAUSE "the trace unit overflowed; trace less, or let it stall the processor"
#define BAD_PACKET_CAUSE "the trace holds an invalid packet"

enum {
	ASYNC_END = 0x80,
};

/* The first member of each protocol's own state. */
struct stream {
	const struct stream_ops *ops;
	struct flow flow;
	unsigned zeros; /* In a row, while it seeks an A-sync. */
};

struct stream_ops {
	struct bkt_error *(*feed)(struct stream *stream, const uint8_t *bytes, size_t size);
	/* Writes what is held back and certain. */
	struct bkt_error *(*flush)(struct stream *stream);
	/* After a flush: the next bytes do not continue the last. */
	struct bkt_error *(*reset)(struct stream *stream);
	void (*destroy)(struct stream *stream);
};

/*
 * The offset of the byte that ends an A-sync of ZEROS zeros, or SIZE. OpenCSD's own search does not
 * say whether it skipped trace, or only zeros and PADDING.
 */
static inline size_t stream_find_async(struct stream *stream, unsigned zeros, uint8_t padding,
				       const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == ASYNC_END && stream->zeros == zeros)
			return i;
		stream->zeros = bytes[i] ? 0 : MIN(stream->zeros + 1, zeros);
		stream->flow.began_late |= bytes[i] && bytes[i] != padding;
	}
	return size;
}

/* BKT_ERROR_UNSUPPORTED if the unit was set up to write trace that we cannot decode. */
MUST_CHECK struct bkt_error *etm3_stream_create(const struct coresight_unit *unit,
						struct flow_set *flows, struct stream **ret);
MUST_CHECK struct bkt_error *etm4_stream_create(const struct coresight_unit *unit,
						struct flow_set *flows, struct stream **ret);

#endif

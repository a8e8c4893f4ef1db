/*
 * Decoders of hardware trace: captures go in; runs, gaps and events come out on tracks. A decoder
 * serves one buffer, of a thread or a CPU, and may be fed as the bytes arrive. Trace that cannot
 * be decoded becomes a gap, not an error.
 */
#ifndef BACKTRAIL_DECODE_DECODER_H
#define BACKTRAIL_DECODE_DECODER_H

#include "replay/base/log.h"
#include "replay/decode/track.h"

#define TIME_END UINT64_MAX

#define LOSS_TEXT "trace was lost; a larger buffer may help"
#define GUEST_TEXT "the thread ran a virtual machine, whose trace is not decoded"

enum {
	UNKNOWN_ID = -1, /* Of a CPU, process or thread. */
};

enum capture_start {
	CAPTURE_CONTINUES,  /* The bytes follow those of the last capture, cut anywhere. */
	CAPTURE_RESTARTS,   /* They do not, so decoding starts afresh, but no trace was lost. */
	CAPTURE_AFTER_LOSS, /* The same, after a gap. SIZE may be 0. */
};

/* Whose trace this is, as far as is known. Times are in the host's own unit. */
struct origin {
	uint64_t time;
	int32_t cpu;
	int32_t tid;
	bool is_ahead; /* Decoding has not got there yet: the host must add nothing to the track. */
};

/* The decoder copies what it needs of the bytes. */
struct capture {
	const uint8_t *bytes;
	size_t size;
	enum capture_start start;
	struct origin origin; /* The time is that of the last byte. */
	uint64_t duration;    /* The time from first to last byte, at most; 0 if unknown. */
};

/* Where decoded trace goes, and the code that it ran. */
struct destination {
	struct track *track;
	const struct space *space;
	uint64_t version; /* Equal versions, other than 0, mean equal spaces. */
	uint64_t until;   /* The first time for which this may differ, or TIME_END. */
	bool ends_in_exec;
};

struct decoder_host {
	/*
	 * ORIGIN is a capture's, with the time or thread that the trace itself gives, if it does.
	 * A decoder may ask ahead, and ask again about the past: the same question should get the
	 * same code (timeline.h sees to that). It asks on the caller's thread, and uses a space
	 * only until the call into the decoder returns, or until it asks again.
	 */
	struct bkt_error *(*locate)(void *context, const struct origin *origin,
				    struct destination *ret);
	void *context;
	/*
	 * Optional. The track of the thread that has ORIGIN's CPU at its time, or NULL if there is
	 * none or it has had no trace. *UNTIL becomes the time of the next switch, if there is one.
	 */
	struct track *(*find_running)(void *context, const struct origin *origin, uint64_t *until);
};

/* CPU's trace at *TIME is lost, so the thread there gets a gap. *TIME goes on to the next switch.
 */
MUST_CHECK static inline struct bkt_error *decoder_host_lose(const struct decoder_host *self,
							     int32_t cpu, uint64_t *time)
{
	struct origin origin = { *time, cpu, UNKNOWN_ID };

	*time = TIME_END;

	struct track *track = self->find_running(self->context, &origin, time);

	if (!track)
		return NULL;
	return track_add_gap(track, GAP_LOST, 0, "the thread ran while its CPU's trace was lost");
}

/* The first member of each decoder's own state. */
struct decoder {
	const struct decoder_ops *ops;
};

struct decoder_ops {
	struct bkt_error *(*feed)(struct decoder *decoder, const struct capture *capture);
	struct bkt_error *(*flush)(struct decoder *decoder);
	void (*destroy)(struct decoder *decoder);
};

/* May keep some of the trace back, to decode it with what follows. */
MUST_CHECK static inline struct bkt_error *decoder_feed(struct decoder *decoder,
							const struct capture *capture)
{
	LOG(LOG_DECODE, "capture of %zu bytes from CPU %d, thread %d%s", capture->size,
	    capture->origin.cpu, capture->origin.tid,
	    capture->start == CAPTURE_CONTINUES ? "" : ", after a break");
	return decoder->ops->feed(decoder, capture);
}

/*
 * Puts on the tracks all that the trace so far proves to have run. Feeding may go on afterwards.
 * Follow it with track_flush() before reading a history.
 */
MUST_CHECK static inline struct bkt_error *decoder_flush(struct decoder *decoder)
{
	return decoder->ops->flush(decoder);
}

static inline void decoder_destroy(struct decoder *decoder)
{
	if (decoder)
		decoder->ops->destroy(decoder);
}

#endif

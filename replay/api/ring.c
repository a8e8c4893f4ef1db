#include "replay/api/ring.h"

#include <inttypes.h>

#include "replay/api/handle.h"
#include "replay/decode/bts.h"
#include "replay/decode/pt/pt.h"

struct bkt_ring {
	struct bkt_trace *handle;
	struct bkt_ring_options options;
	struct track *track;
	struct pt_shared *pt;
	struct decoder *decoder;
	uint64_t tail; /* How much of the trace has been read, or lost. */
	bool has_failed;
};

static const struct origin no_origin = { .cpu = UNKNOWN_ID, .tid = UNKNOWN_ID };

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	const struct bkt_ring *ring = context;

	*ret = (struct destination){
		.track = ring->track,
		.space = &ring->handle->trace->space,
		.version = ring->handle->space_version,
		.until = TIME_END,
	};
	return NULL;
}

static struct bkt_error *check_options(const struct bkt_ring_options *options)
{
	if (options->options_size < sizeof(*options))
		return error_new(BKT_ERROR_INVALID, "the ring's options_size is not set");
	for (size_t i = sizeof(*options); i < options->options_size; i++) {
		if (((const uint8_t *)options)[i])
			return error_new(BKT_ERROR_UNSUPPORTED,
					 "the ring has options of a later libbacktrail");
	}
	if (options->format != BKT_FORMAT_PT && options->format != BKT_FORMAT_BTS)
		return error_new(BKT_ERROR_INVALID, "the ring's format is not known");
	if (options->on_overflow != BKT_OVERFLOW_RESTART &&
	    options->on_overflow != BKT_OVERFLOW_GAP)
		return error_new(BKT_ERROR_INVALID, "the ring's on_overflow is not known");
	if (!options->bytes || options->size < BTS_RECORD_SIZE)
		return error_new(BKT_ERROR_INVALID, "the ring is too small to hold any trace");
	return NULL;
}

/* The thread comes last, because it cannot be taken out of the trace again. */
static struct bkt_error *set_up(struct bkt_ring *ring)
{
	struct trace *trace = ring->handle->trace;
	struct decoder_host host = { .locate = locate, .context = ring };
	struct trace_thread *thread = NULL;

	if (ring->options.format == BKT_FORMAT_PT) {
		struct pt_settings settings = { .model = pt_model_of_signature(
							ring->options.cpu_signature) };

		TRY(pt_shared_create(trace, &settings, &ring->pt));
		TRY(pt_decoder_create(ring->pt, &host, &ring->decoder));
	} else {
		TRY(bts_decoder_create(trace, trace->isa, &host, &ring->decoder));
	}
	TRY(trace_set_fact(trace, "source", ring->pt ? "pt" : "bts"));
	TRY(trace_add_thread(trace, 0, 0, ring->options.tid, &thread));
	return track_create(ring->handle->tracks, thread, 0, thread->tid, &ring->track);
}

void api_ring_destroy(struct bkt_ring *ring)
{
	decoder_destroy(ring->decoder);
	if (ring->pt)
		pt_shared_destroy(ring->pt);
	free(ring);
}

struct bkt_error *bkt_trace_add_ring(struct bkt_trace *trace,
				     const struct bkt_ring_options *options, struct bkt_ring **ret)
{
	TRY(handle_check_created(trace));
	TRY(check_options(options));

	struct bkt_ring *ring = malloc(sizeof(*ring));
	if (!ring)
		return error_no_memory();
	*ring = (struct bkt_ring){ .handle = trace, .options = *options };

	struct bkt_error *error = set_up(ring) ?: vector_push(&trace->rings, ring);
	if (error)
		api_ring_destroy(ring);
	else
		*ret = ring;
	return error;
}

/* Moves the tail on to the oldest trace that has not been written over. */
static struct bkt_error *skip_lost_trace(struct bkt_ring *ring, uint64_t head)
{
	bool restarts = ring->options.on_overflow == BKT_OVERFLOW_RESTART;
	struct capture loss = { .start = restarts ? CAPTURE_RESTARTS : CAPTURE_AFTER_LOSS,
				.origin = no_origin };
	size_t size = ring->options.size;

	ring->tail = head - (ring->pt ? size : size - size % BTS_RECORD_SIZE);
	TRY(decoder_feed(ring->decoder, &loss));
	TRY(decoder_flush(ring->decoder));
	if (restarts) {
		track_reset(ring->track);
		history_restart(track_thread(ring->track)->history);
	}
	return NULL;
}

static struct bkt_error *decode_up_to(struct bkt_ring *ring, uint64_t head, uint64_t pc)
{
	size_t size = ring->options.size;

	if (head - ring->tail > size)
		TRY(skip_lost_trace(ring, head));
	while (ring->tail < head) {
		size_t offset = ring->tail % size;
		struct capture capture = {
			.bytes = (const uint8_t *)ring->options.bytes + offset,
			.size = MIN(head - ring->tail, size - offset),
			.origin = no_origin,
		};

		TRY(decoder_feed(ring->decoder, &capture));
		ring->tail += capture.size;
	}
	if (pc && !ring->pt)
		TRY(bts_decoder_reach(ring->decoder, &no_origin, pc));
	TRY(decoder_flush(ring->decoder));
	return track_flush(ring->track);
}

struct bkt_error *bkt_ring_read(struct bkt_ring *ring, uint64_t head, uint64_t pc)
{
	/* Part of a capture may have been decoded: going on could repeat it, or leave it out. */
	if (ring->has_failed)
		return error_new(BKT_ERROR_INVALID, "an earlier read of the ring has failed");
	if (head < ring->tail)
		return error_new(BKT_ERROR_INVALID,
				 "the ring's head went back from %" PRIu64 " to %" PRIu64
				 "; it must count all bytes ever written",
				 ring->tail, head);
	if (!ring->pt && head % BTS_RECORD_SIZE)
		return error_new(BKT_ERROR_INVALID,
				 "the ring's head, %" PRIu64 ", is within a BTS record", head);

	struct bkt_error *error = decode_up_to(ring, head, pc);
	ring->has_failed = error != NULL;
	return error;
}

/* Hands the bytes of a buffer to the stream of the trace unit that wrote them. */
#include "replay/decode/coresight/coresight.h"

#include <inttypes.h>

#include "replay/base/log.h"
#include "replay/decode/coresight/coresight_frames.h"
#include "replay/decode/coresight/coresight_stream.h"

enum {
	FIRST_RESERVED_TRACE_ID = 0x70,
};

struct source {
	struct coresight_unit unit;
	struct stream *stream; /* Made when its first bytes arrive. */
	bool is_fed;           /* Since the last restart. */
	bool is_unsupported;
};

struct coresight_decoder {
	struct decoder base;
	enum coresight_format format;
	struct deformatter deformatter;
	struct flow_set flows;
	VECTOR(struct source) sources;
	bool told_of_unknown_unit;
};

static struct coresight_decoder *coresight_of(struct decoder *decoder)
{
	return (struct coresight_decoder *)decoder;
}

static struct source *find_by_trace_id(struct coresight_decoder *decoder, uint8_t trace_id)
{
	vector_for_each(source, &decoder->sources) {
		if (source->unit.trace_id == trace_id)
			return source;
	}
	return NULL;
}

static struct source *find_by_cpu(struct coresight_decoder *decoder, int32_t cpu)
{
	vector_for_each(source, &decoder->sources) {
		if (source->unit.cpu == cpu)
			return source;
	}
	return NULL;
}

static struct bkt_error *open_source(struct coresight_decoder *decoder, struct source *source)
{
	const struct coresight_unit *unit = &source->unit;
	struct bkt_error *error =
		unit->protocol == CORESIGHT_ETM3 || unit->protocol == CORESIGHT_PTM
			? etm3_stream_create(unit, &decoder->flows, &source->stream)
			: etm4_stream_create(unit, &decoder->flows, &source->stream);

	LOG(LOG_DECODE, "coresight: trace ID %#x is %s on CPU %d, configuration %#" PRIx32,
	    unit->trace_id, coresight_protocol_name(unit->protocol), unit->cpu, unit->config);
	if (!error || error->code != BKT_ERROR_UNSUPPORTED)
		return error;

	struct flow flow;
	flow_init(&flow, &decoder->flows, unit->cpu);
	source->is_unsupported = true;
	observer_notice(decoder->flows.observer, "trace ID 0x%x is skipped: %s", unit->trace_id,
			error->message);

	struct bkt_error *failure = flow_add_gap(&flow, GAP_BAD_TRACE, 0, error->message);
	flow_deinit(&flow);
	error_free(error);
	return failure;
}

static struct bkt_error *feed_source(struct coresight_decoder *decoder, struct source *source,
				     const uint8_t *bytes, size_t size)
{
	if (!source->stream && !source->is_unsupported)
		TRY(open_source(decoder, source));
	if (!source->stream)
		return NULL;
	source->is_fed = true;
	return source->stream->ops->feed(source->stream, bytes, size);
}

static struct bkt_error *restart_source(struct source *source)
{
	if (!source->is_fed)
		return NULL;
	source->is_fed = false;
	TRY(source->stream->ops->flush(source->stream));
	TRY(source->stream->ops->reset(source->stream));
	return flow_reset(&source->stream->flow);
}

static struct bkt_error *restart(struct coresight_decoder *decoder)
{
	vector_for_each(source, &decoder->sources)
		TRY(restart_source(source));
	return NULL;
}

static struct bkt_error *on_data(void *context, uint8_t trace_id, const uint8_t *bytes, size_t size)
{
	struct coresight_decoder *decoder = context;
	struct source *source = find_by_trace_id(decoder, trace_id);

	if (source)
		return feed_source(decoder, source, bytes, size);
	if (trace_id < FIRST_RESERVED_TRACE_ID && !decoder->told_of_unknown_unit) {
		decoder->told_of_unknown_unit = true;
		observer_notice(decoder->flows.observer,
				"trace ID 0x%x is skipped: it belongs to no known processor",
				trace_id);
	}
	return NULL;
}

static struct bkt_error *on_barrier(void *context)
{
	struct coresight_decoder *decoder = context;

	TRY(restart(decoder));
	return flow_set_lose(&decoder->flows,
			     "the sink's buffer wrapped; a larger buffer may help");
}

static struct bkt_error *feed_raw(struct coresight_decoder *decoder, const struct capture *capture)
{
	struct source *source = find_by_cpu(decoder, capture->origin.cpu);

	if (!decoder->sources.count)
		return error_new(BKT_ERROR_INVALID, "no trace unit is known");
	return feed_source(decoder, source ? source : decoder->sources.items, capture->bytes,
			   capture->size);
}

static struct bkt_error *feed(struct decoder *base, const struct capture *capture)
{
	struct coresight_decoder *decoder = coresight_of(base);
	const struct frame_sink sink = { on_data, on_barrier, decoder };

	decoder->flows.located = NULL;
	if (capture->start != CAPTURE_CONTINUES) {
		TRY(restart(decoder));
		decoder->deformatter = (struct deformatter){ 0 };
	}
	flow_set_begin_capture(&decoder->flows, capture);
	if (capture->start == CAPTURE_AFTER_LOSS)
		TRY(flow_set_lose(&decoder->flows, LOSS_TEXT));
	if (!capture->size)
		return NULL;
	if (decoder->format == CORESIGHT_RAW)
		return feed_raw(decoder, capture);
	return deformatter_feed(&decoder->deformatter, capture->bytes, capture->size, &sink);
}

static struct bkt_error *flush(struct decoder *base)
{
	struct coresight_decoder *decoder = coresight_of(base);

	decoder->flows.located = NULL;
	vector_for_each(source, &decoder->sources) {
		if (!source->is_fed)
			continue;
		TRY(source->stream->ops->flush(source->stream));
		TRY(flow_end_transaction(&source->stream->flow, false));
	}
	return NULL;
}

static void close_source(struct source *source)
{
	if (source->stream)
		source->stream->ops->destroy(source->stream);
}

static void destroy(struct decoder *base)
{
	struct coresight_decoder *decoder = coresight_of(base);

	vector_for_each(source, &decoder->sources)
		close_source(source);
	vector_deinit(&decoder->sources);
	flow_set_deinit(&decoder->flows);
	free(decoder);
}

struct bkt_error *coresight_decoder_create(struct trace *trace, enum coresight_format format,
					   const struct decoder_host *host, struct decoder **ret)
{
	static const struct decoder_ops ops = { .feed = feed, .flush = flush, .destroy = destroy };
	struct coresight_decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder)
		return error_no_memory();
	decoder->base.ops = &ops;
	decoder->flows.observer = trace->observer;
	decoder->format = format;
	decoder->flows.host = *host;
	*ret = &decoder->base;
	return NULL;
}

struct bkt_error *coresight_decoder_add_unit(struct decoder *base,
					     const struct coresight_unit *unit)
{
	struct coresight_decoder *decoder = coresight_of(base);
	struct source *old = decoder->format == CORESIGHT_RAW
				     ? find_by_cpu(decoder, unit->cpu)
				     : find_by_trace_id(decoder, unit->trace_id);

	if (!old)
		return vector_push(&decoder->sources, (struct source){ .unit = *unit });

	decoder->flows.located = NULL;
	TRY(restart_source(old));
	close_source(old);
	*old = (struct source){ .unit = *unit };
	return NULL;
}

bool coresight_decoder_lacks_context_ids(const struct decoder *base)
{
	return ((const struct coresight_decoder *)base)->flows.lacks_context_ids;
}

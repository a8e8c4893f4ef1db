/* CoreSight trace in perf.data: the units' registers, and where trace does not continue. */
#include "replay/format/perf/perf_data.h"

#include <inttypes.h>

#include "replay/base/hash_map.h"
#include "replay/base/reader.h"
#include "replay/decode/coresight/coresight.h"
#include "replay/decode/coresight/coresight_frames.h"

#define MAGIC_ETM3 0x3030303030303030
#define MAGIC_ETM4 0x4040404040404040
#define MAGIC_ETE 0x5050505050505050

enum {
	LATEST_VERSION = 2,
	MAX_UNITS = 4096,
	ETM3_REGISTER_COUNT = 4,
	ETM4_REGISTER_COUNT = 7,
	TRACE_ID_MASK = 0x7f,
	ETMIDR_MAJOR_MASK = 0xf00,
	ETMIDR_MAJOR_PTM = 0x300,
	HARDWARE_ID_SINK_SHIFT = 8,
	HARDWARE_ID_MINOR_SHIFT = 56,
	HARDWARE_ID_MAJOR_SHIFT = 60,
};

struct recorded_unit {
	struct coresight_unit unit;
	bool is_announced; /* By a HW_ID record. */
	uint32_t sink;     /* Trace IDs are unique only within one sink. */
};

struct ring {
	struct decoder *decoders[CORESIGHT_RAW + 1];
	enum coresight_format format;        /* Of its latest AUX record. */
	const struct recorded_unit *on_sink; /* A unit of the sink whose frames it last had. */
	uint64_t time;
	bool after_record;
	uint64_t buffer;      /* The file offset of the latest one that had bytes, or 0. */
	uint64_t next_switch; /* While the event may be off, the first that is not yet heeded. */
	bool may_be_off;
};

struct reading {
	struct perf_data *data;
	VECTOR(struct recorded_unit) units;
	VECTOR(struct ring) rings;
	struct hash_map times;   /* Of the latest record of each thread. */
	struct hash_map reached; /* The latest time at which each thread's trace was decoded. */
	uint64_t time;           /* Of the fragment at hand. */
};

/* A record may have begun before the thread's last one ended, or before the thread had its ID. */
static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	struct reading *reading = context;
	const struct perf_data *data = reading->data;
	struct origin later = *origin;

	if (origin->tid >= 0) {
		uint64_t start = perf_data_id_start(data, origin->tid, reading->time);
		uint64_t reached = hash_map_get(&reading->reached, (uint32_t)origin->tid);

		later.time = MAX(later.time, MAX(start, reached));
		if (later.time > reached && !origin->is_ahead)
			TRY(hash_map_put(&reading->reached, (uint32_t)origin->tid, later.time));
	}
	return data->host.locate(data->host.context, &later, ret);
}

static void read_etm3(struct reader *registers, struct coresight_unit *unit)
{
	unit->config = (uint32_t)reader_u64(registers);
	unit->trace_id = reader_u64(registers) & TRACE_ID_MASK;
	unit->idr1 = (uint32_t)reader_u64(registers);
	unit->idr0 = (uint32_t)reader_u64(registers);
	unit->protocol = (unit->idr0 & ETMIDR_MAJOR_MASK) == ETMIDR_MAJOR_PTM ? CORESIGHT_PTM
									      : CORESIGHT_ETM3;
}

static void read_etm4(struct reader *registers, struct coresight_unit *unit, bool is_ete)
{
	unit->protocol = is_ete ? CORESIGHT_ETE : CORESIGHT_ETM4;
	unit->config = (uint32_t)reader_u64(registers);
	unit->trace_id = reader_u64(registers) & TRACE_ID_MASK;
	unit->idr0 = (uint32_t)reader_u64(registers);
	unit->idr1 = (uint32_t)reader_u64(registers);
	unit->idr2 = (uint32_t)reader_u64(registers);
	unit->idr8 = (uint32_t)reader_u64(registers);
	unit->has_guests_at_el1 = unit->config & CORESIGHT_VMID_IS_CONTEXT_ID;
	reader_u64(registers); /* TRCAUTHSTATUS */
	if (is_ete)
		unit->devarch = (uint32_t)reader_u64(registers);
}

static struct bkt_error *read_unit(struct reader *info, uint64_t version,
				   struct coresight_unit *unit)
{
	uint64_t magic = reader_u64(info);
	uint64_t count = magic == MAGIC_ETM3 ? ETM3_REGISTER_COUNT : ETM4_REGISTER_COUNT;

	unit->cpu = (int32_t)reader_u64(info);
	if (version > 0)
		count = reader_u64(info);

	struct reader registers = reader_slice(info, MIN(count, UINT32_MAX) * sizeof(uint64_t));
	TRY(reader_check(info, "the description of a CoreSight unit"));
	if (magic == MAGIC_ETM3)
		read_etm3(&registers, unit);
	else if (magic == MAGIC_ETM4 || magic == MAGIC_ETE)
		read_etm4(&registers, unit, magic == MAGIC_ETE);
	else
		return reader_error(&registers, "unknown kind of CoreSight unit 0x%" PRIx64, magic);
	return reader_check(&registers, "the registers of a CoreSight unit");
}

static struct bkt_error *read_units(struct reading *reading)
{
	const struct perf_data *data = reading->data;
	struct reader info =
		reader_make(data->auxtrace_info.items, data->auxtrace_info.count * sizeof(uint64_t),
			    data->name, data->auxtrace_info_offset);
	uint64_t version = reader_u64(&info);
	uint32_t count = (uint32_t)reader_u64(&info);

	reader_u64(&info); /* Whether these are snapshots. */
	TRY(reader_check(&info, "the CoreSight header"));
	if (version > LATEST_VERSION)
		return reader_error(&info,
				    "the CoreSight header has version %" PRIu64
				    ", and only 0 to %d are known",
				    version, LATEST_VERSION);
	if (!count || count > MAX_UNITS)
		return reader_error(&info, "the CoreSight header lists %u CPUs, not 1 to %d", count,
				    MAX_UNITS);
	for (uint32_t i = 0; i < count; i++) {
		TRY(vector_push(&reading->units, (struct recorded_unit){ 0 }));
		TRY(read_unit(&info, version, &vector_last(&reading->units)->unit));
	}
	return NULL;
}

static struct recorded_unit *unit_of_cpu(const struct reading *reading, int32_t cpu)
{
	vector_for_each(recorded, &reading->units) {
		if (recorded->unit.cpu == cpu)
			return recorded;
	}
	return NULL;
}

/* Newer kernels choose trace IDs when tracing starts, and the header holds only a guess. */
static struct bkt_error *apply_hardware_ids(struct reading *reading)
{
	vector_for_each(id, &reading->data->hardware_ids) {
		struct recorded_unit *recorded = unit_of_cpu(reading, id->cpu);

		if (id->value >> HARDWARE_ID_MAJOR_SHIFT)
			return error_new(BKT_ERROR_UNSUPPORTED,
					 "%s has a HW_ID record of the unknown version %" PRIu64,
					 reading->data->name, id->value >> HARDWARE_ID_MAJOR_SHIFT);
		if (!recorded)
			continue;
		recorded->is_announced = true;
		recorded->unit.trace_id = id->value & TRACE_ID_MASK;
		if (id->value >> HARDWARE_ID_MINOR_SHIFT)
			recorded->sink = (uint32_t)(id->value >> HARDWARE_ID_SINK_SHIFT);
	}
	return NULL;
}

/* A unit replaces an earlier one with the same trace ID, so the likeliest are added last. */
static struct bkt_error *add_units(const struct reading *reading, struct decoder *decoder,
				   enum coresight_format format, int32_t cpu)
{
	const struct recorded_unit *own = unit_of_cpu(reading, cpu);

	if (own && format == CORESIGHT_RAW && reading->data->queues.items[0].cpu != UNKNOWN_ID)
		return coresight_decoder_add_unit(decoder, &own->unit);
	vector_for_each(recorded, &reading->units) {
		if (!recorded->is_announced)
			TRY(coresight_decoder_add_unit(decoder, &recorded->unit));
	}
	vector_for_each(recorded, &reading->units) {
		if (recorded->is_announced)
			TRY(coresight_decoder_add_unit(decoder, &recorded->unit));
	}
	return NULL;
}

/* A thread's ring has the frames of each sink that it comes to, whose IDs may be the same. */
static struct bkt_error *follow_sink(const struct reading *reading, struct ring *ring, int32_t cpu)
{
	const struct recorded_unit *own = unit_of_cpu(reading, cpu);

	if (!own || !own->is_announced || (ring->on_sink && ring->on_sink->sink == own->sink))
		return NULL;
	ring->on_sink = own;
	vector_for_each(recorded, &reading->units) {
		if (recorded->is_announced && recorded->sink == own->sink)
			TRY(coresight_decoder_add_unit(ring->decoders[CORESIGHT_FRAMED],
						       &recorded->unit));
	}
	return NULL;
}

static struct bkt_error *find_decoder(struct reading *reading, struct ring *ring, int32_t cpu,
				      struct decoder **ret)
{
	const struct decoder_host host = { locate, reading };
	struct decoder **decoder = &ring->decoders[ring->format];

	if (!*decoder) {
		TRY(error_wrap(coresight_decoder_create(reading->data->trace, ring->format, &host,
							decoder),
			       "%s", reading->data->name));
		TRY(add_units(reading, *decoder, ring->format, cpu));
	}
	*ret = *decoder;
	return ring->format == CORESIGHT_FRAMED ? follow_sink(reading, ring, cpu) : NULL;
}

static enum coresight_format format_of(const struct perf_fragment *fragment)
{
	return fragment->flags & AUX_CORESIGHT_RAW ? CORESIGHT_RAW : CORESIGHT_FRAMED;
}

/* A sink is turned off and on between two AUX records, so their bytes do not form one stream. */
static bool continues(const struct ring *ring, const struct perf_fragment *fragment)
{
	return fragment->has_record ? fragment->continues_record : !ring->after_record;
}

static bool ends_record(const struct perf_queue *queue, const struct perf_fragment *fragment)
{
	return fragment == vector_last(&queue->fragments) || !fragment[1].continues_record;
}

/* A record's trace began after both the previous record of its ring and that of its thread. */
static struct bkt_error *begin_record(struct reading *reading, struct ring *ring,
				      struct decoder *decoder, const struct perf_fragment *fragment,
				      enum capture_start start)
{
	const struct origin *origin = &fragment->origin;
	uint64_t since = MAX(ring->time, hash_map_get(&reading->times, (uint32_t)origin->tid));
	struct capture capture = { .start = start, .origin = *origin };

	if (fragment->has_record && origin->time > since) {
		capture.duration = origin->time - since;
		ring->time = origin->time;
		TRY(hash_map_put(&reading->times, (uint32_t)origin->tid, origin->time));
	}
	return decoder_feed(decoder, &capture);
}

/* perf turns tracing off while it takes a snapshot, and the threads run on. */
static bool begins_later_snapshot(const struct reading *reading, struct ring *ring,
				  const struct perf_fragment *fragment)
{
	uint64_t previous = ring->buffer;

	if (fragment->size)
		ring->buffer = fragment->file_offset - fragment->buffer_offset;
	return reading->data->is_snapshot && previous && ring->buffer != previous;
}

/*
 * After a truncated record an event is off until perf finds new bytes in its ring, which may be
 * never. No record tells of the threads that come to its CPU meanwhile.
 */
static struct bkt_error *add_gaps_before(struct reading *reading, uint64_t time)
{
	const struct perf_data *data = reading->data;

	vector_for_each(ring, &reading->rings) {
		int32_t cpu = data->queues.items[ring - reading->rings.items].cpu;

		while (ring->may_be_off && ring->next_switch < time)
			TRY(decoder_host_lose(&data->host, cpu, &ring->next_switch));
	}
	return NULL;
}

static void note_truncation(const struct decoder_host *host, struct ring *ring,
			    const struct perf_fragment *fragment)
{
	ring->may_be_off = fragment->flags & AUX_TRUNCATED;
	ring->next_switch = TIME_END;
	if (ring->may_be_off)
		host->find_running(host->context, &fragment->origin, &ring->next_switch);
}

/* perf counts a snapshot's size back from the head, so it may begin within a frame. */
static struct bkt_error *feed_fragment(struct perf_data *data, const struct ring *ring,
				       struct decoder *decoder, struct perf_fragment fragment)
{
	if (data->is_snapshot && ring->format == CORESIGHT_FRAMED && !fragment.buffer_offset) {
		uint64_t rest_of_frame = MIN(-fragment.aux_offset % FRAME_SIZE, fragment.size);

		fragment.file_offset += rest_of_frame;
		fragment.size -= rest_of_frame;
	}
	return perf_data_feed(data, decoder, &fragment, CAPTURE_CONTINUES);
}

static struct bkt_error *decode_fragment(void *context, size_t queue_index,
					 const struct perf_fragment *fragment)
{
	struct reading *reading = context;
	const struct perf_queue *queue = &reading->data->queues.items[queue_index];
	struct ring *ring = &reading->rings.items[queue_index];
	struct decoder *decoder = NULL;

	reading->time = fragment->origin.time;
	if (fragment->has_record) {
		TRY(add_gaps_before(reading, fragment->origin.time));
		if (queue->cpu >= 0)
			note_truncation(&reading->data->host, ring, fragment);
		ring->format = format_of(fragment);
	}
	TRY(find_decoder(reading, ring, fragment->origin.cpu, &decoder));

	/*
	 * An ETR or ETF goes round and loses the oldest trace. A TRBE stops, and loses the newest.
	 * After any truncated record the event is off until perf has read it.
	 */
	bool is_flagged = fragment->flags & (AUX_TRUNCATED | AUX_PARTIAL | AUX_COLLISION);
	bool lost_before = is_flagged && ring->format == CORESIGHT_FRAMED;
	bool lost_after =
		(is_flagged && ring->format == CORESIGHT_RAW) || (fragment->flags & AUX_TRUNCATED);

	if (begins_later_snapshot(reading, ring, fragment) || fragment->is_missing ||
	    (lost_before && !fragment->continues_record))
		TRY(begin_record(reading, ring, decoder, fragment, CAPTURE_AFTER_LOSS));
	else if (!continues(ring, fragment))
		TRY(begin_record(reading, ring, decoder, fragment, CAPTURE_RESTARTS));
	TRY(feed_fragment(reading->data, ring, decoder, *fragment));
	ring->after_record = fragment->has_record;
	if (!fragment->has_record || !ends_record(queue, fragment))
		return NULL;

	/* The thread may go on in another ring, so nothing of it may be held back in this one. */
	struct capture end = {
		.start = lost_after ? CAPTURE_AFTER_LOSS : CAPTURE_RESTARTS,
		.origin = fragment->origin,
	};
	return decoder_feed(decoder, &end);
}

/* The header has what perf asked for. In a PID namespace, the kernel traces no context IDs. */
static bool lacks_context_ids(const struct reading *reading)
{
	vector_for_each(ring, &reading->rings) {
		const struct decoder *decoder = ring->decoders[ring->format];

		if (decoder && coresight_decoder_lacks_context_ids(decoder))
			return true;
	}
	return false;
}

/* A TRBE is its CPU's own. Other sinks are taken to be one, unless the kernel has named them. */
static struct bkt_error *doubt_migrations(const struct reading *reading)
{
	CLEANUP(hash_map_deinit) struct hash_map sinks = { 0 };
	bool is_raw = false;

	vector_for_each(ring, &reading->rings)
		is_raw |= ring->format == CORESIGHT_RAW;
	vector_for_each(recorded, &reading->units) {
		uint32_t cpu = (uint32_t)recorded->unit.cpu;

		TRY(hash_map_put(&sinks, cpu, (uint64_t)(is_raw ? cpu : recorded->sink) + 1));
	}
	return perf_data_doubt_migrations(reading->data, &sinks);
}

static struct bkt_error *decode_rings(struct reading *reading)
{
	struct perf_data *data = reading->data;

	TRY(read_units(reading));
	TRY(apply_hardware_ids(reading));

	enum coresight_protocol protocol = reading->units.items[0].unit.protocol;
	TRY(trace_set_fact(data->trace, "trace units", "%zu, %s", reading->units.count,
			   coresight_protocol_name(protocol)));
	if (protocol == CORESIGHT_ETM3 || protocol == CORESIGHT_PTM)
		data->trace->isa = ISA_A32;

	vector_for_each(queue, &data->queues) {
		struct ring ring = { .format = CORESIGHT_FRAMED };

		vector_for_each(fragment, &queue->fragments) {
			if (format_of(fragment) == CORESIGHT_RAW)
				ring.format = CORESIGHT_RAW;
		}
		TRY(vector_push(&reading->rings, ring));
	}
	TRY(perf_data_visit_fragments(data, decode_fragment, reading));
	vector_for_each(ring, &reading->rings) {
		if (ring->decoders[ring->format])
			TRY(decoder_flush(ring->decoders[ring->format]));
	}
	TRY(add_gaps_before(reading, TIME_END));

	/* An outsider that turns a CPU's event on for perf gives it the context IDs of the host. */
	if (lacks_context_ids(reading) || data->has_outsiders)
		TRY(perf_data_doubt_threads(data));
	return doubt_migrations(reading);
}

static struct bkt_error *decode(struct perf_data *data)
{
	struct reading reading = { .data = data };
	struct bkt_error *error = decode_rings(&reading);

	vector_for_each(ring, &reading.rings) {
		decoder_destroy(ring->decoders[CORESIGHT_FRAMED]);
		decoder_destroy(ring->decoders[CORESIGHT_RAW]);
	}
	vector_deinit(&reading.rings);
	vector_deinit(&reading.units);
	hash_map_deinit(&reading.times);
	hash_map_deinit(&reading.reached);
	return error;
}

const struct perf_auxtrace perf_auxtrace_coresight = {
	.type = AUXTRACE_CORESIGHT,
	.name = "etm",
	.isa = ISA_A64,
	.decode = decode,
};

/* Feeds the Intel PT and BTS in a perf.data file to their decoders. */
#include "replay/format/perf/perf_index.h"

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/decode/bts.h"
#include "replay/decode/pt/pt.h"
#include "replay/format/perf/overlap.h"

enum {
	STEP_SIZE = 64 * 1024,
};

/* Bits of an intel_pt event's configuration. Without the first, the kernel sets the second. */
#define CONFIG_PT ((uint64_t)1 << 0)
#define CONFIG_BRANCH ((uint64_t)1 << 13)
#define CONFIG_EVENT ((uint64_t)1 << 31)
#define CONFIG_NO_TNT ((uint64_t)1 << 55)

/* How far the decoding of one ring has got. */
struct feeder {
	struct perf_data *data;
	const struct perf_queue *queue;
	struct decoder *decoder;
	bool finds_threads_by_time;

	size_t next_fragment;
	struct perf_fragment rest; /* Of the present fragment. */
	enum capture_start start;  /* Of the next capture. */
	bool is_flushed;
	uint64_t time; /* Nothing that is still to be decoded is earlier. */
};

typedef VECTOR(struct feeder) feeder_vector;

static void feeders_deinit(feeder_vector *feeders)
{
	vector_for_each(feeder, feeders)
		decoder_destroy(feeder->decoder);
	vector_deinit(feeders);
}

static bool is_bts(const struct feeder *feeder)
{
	return feeder->data->auxtrace_type == AUXTRACE_BTS;
}

static struct bkt_error *load_snapshot(struct perf_data *data, const struct perf_fragment *fragment,
				       uint8_t **bytes, struct ring_copy *ret)
{
	if (fragment->size > MAX_SNAPSHOT_SIZE)
		return error_new(BKT_ERROR_BAD_DATA, "%s has a snapshot of more than %d MiB",
				 data->name, MAX_SNAPSHOT_SIZE >> 20);
	*bytes = malloc(fragment->size);
	if (!*bytes)
		return error_no_memory();
	*ret = (struct ring_copy){ *bytes, fragment->size, fragment->aux_offset };
	return file_read_at(data->fd, data->name, *bytes, fragment->size, fragment->file_offset);
}

static struct bkt_error *drop_overlap(struct feeder *feeder, const struct perf_fragment *previous)
{
	AUTO_FREE uint8_t *old_bytes = NULL;
	AUTO_FREE uint8_t *new_bytes = NULL;
	struct ring_copy older = { 0 };
	struct ring_copy newer = { 0 };

	TRY(load_snapshot(feeder->data, previous, &old_bytes, &older));
	TRY(load_snapshot(feeder->data, &feeder->rest, &new_bytes, &newer));

	struct overlap overlap =
		is_bts(feeder) ? overlap_of_bts(older, newer) : overlap_of_pt(older, newer);
	feeder->rest.file_offset += overlap.size;
	feeder->rest.size -= overlap.size;

	/* perf turns tracing off while it takes a snapshot, and the threads run on. */
	if (overlap.is_certain && !is_bts(feeder))
		return pt_decoder_add_gap(feeder->decoder);
	feeder->start = CAPTURE_AFTER_LOSS;
	return NULL;
}

/*
 * perf leaves out the unused bytes at the end of a BTS ring, so AUX records can be a little out
 * of step with a buffer, whose records lie at multiples of their size.
 */
static void align_to_bts_records(struct perf_fragment *fragment)
{
	uint64_t early = fragment->buffer_offset % BTS_RECORD_SIZE;

	fragment->is_missing &= fragment->missing_size >= BTS_RECORD_SIZE;
	fragment->file_offset -= early;
	fragment->size += early;
	fragment->size -= fragment->size % BTS_RECORD_SIZE;
}

static struct bkt_error *begin_fragment(struct feeder *feeder)
{
	const struct perf_fragment *fragment =
		&feeder->queue->fragments.items[feeder->next_fragment];

	feeder->rest = *fragment;
	if (feeder->finds_threads_by_time)
		feeder->rest.origin.tid = UNKNOWN_ID;
	if (is_bts(feeder))
		align_to_bts_records(&feeder->rest);
	/* The holes in a partial record cannot be located, so none of it is used. */
	if (fragment->flags & AUX_PARTIAL)
		feeder->rest.size = 0;
	if (feeder->rest.is_missing)
		feeder->start = CAPTURE_AFTER_LOSS;
	if (feeder->next_fragment++ && feeder->data->is_snapshot && feeder->rest.size)
		return drop_overlap(feeder, fragment - 1);
	return NULL;
}

static bool ends_in_loss(const struct feeder *feeder)
{
	const struct perf_queue *queue = feeder->queue;

	if (feeder->next_fragment < queue->fragments.count &&
	    queue->fragments.items[feeder->next_fragment].continues_record)
		return false;
	return feeder->rest.flags & (AUX_TRUNCATED | AUX_PARTIAL);
}

/* Feeds at most LIMIT bytes of the present fragment, or of the next if that is used up. */
static struct bkt_error *feed_some(struct feeder *feeder, uint64_t limit)
{
	if (!feeder->rest.size)
		TRY(begin_fragment(feeder));

	struct perf_fragment piece = feeder->rest;
	piece.size = MIN(piece.size, limit);
	TRY(perf_data_feed(feeder->data, feeder->decoder, &piece, feeder->start));
	feeder->start = CAPTURE_CONTINUES;
	feeder->rest.file_offset += piece.size;
	feeder->rest.size -= piece.size;
	if (feeder->rest.size || !ends_in_loss(feeder))
		return NULL;
	return perf_data_feed(feeder->data, feeder->decoder, &feeder->rest, CAPTURE_AFTER_LOSS);
}

/* Decodes until the trace is later than HORIZON, or is over. */
static struct bkt_error *advance(struct feeder *feeder, uint64_t horizon)
{
	TRY(pt_decoder_set_horizon(feeder->decoder, horizon));
	while (!pt_decoder_waits(feeder->decoder, &feeder->time)) {
		if (feeder->is_flushed) {
			decoder_destroy(TAKE(feeder->decoder));
			break;
		}
		feeder->is_flushed = !feeder->rest.size &&
				     feeder->next_fragment == feeder->queue->fragments.count;
		TRY(feeder->is_flushed ? pt_decoder_finish(feeder->decoder)
				       : feed_some(feeder, STEP_SIZE));
	}
	return NULL;
}

/*
 * Decodes the trace up to the time LAST. A thread that moves between CPUs must get its trace in
 * order: the earliest CPU goes on.
 */
static struct bkt_error *decode_by_time(feeder_vector *feeders, uint64_t last)
{
	for (;;) {
		struct feeder *earliest = NULL;
		uint64_t horizon = last;

		vector_for_each(feeder, feeders) {
			if (!feeder->decoder)
				continue;
			if (earliest)
				horizon = MIN(horizon, MAX(feeder->time, earliest->time));
			if (!earliest || feeder->time < earliest->time)
				earliest = feeder;
		}
		if (!earliest || earliest->time > last)
			return NULL;
		TRY(advance(earliest, horizon));
	}
}

/*
 * Until the last ring that starts late has begun, a thread may have run in what was left out. So
 * that no history has a hole, they all begin then.
 */
static struct bkt_error *skip_to_latest_start(struct perf_data *data, feeder_vector *feeders)
{
	uint64_t start = 0;

	vector_for_each(feeder, feeders) {
		if (!feeder->queue->starts_late)
			continue;
		pt_decoder_start_late(feeder->decoder);
		TRY(advance(feeder, 0));
		start = MAX(start, feeder->time);
	}
	if (start)
		TRY(decode_by_time(feeders, start - 1));
	track_set_stop_skipping(data->sideband->tracks);
	return NULL;
}

/* The same without timestamps, as FEEDER comes to its next fragment. */
static void stop_skipping_at_latest_start(const struct feeder *feeder)
{
	struct perf_sideband *sideband = feeder->data->sideband;

	if (feeder->queue->starts_late && feeder->queue->cpu >= 0 && !feeder->next_fragment)
		sideband->late_cpus--;
	if (!sideband->late_cpus)
		track_set_stop_skipping(sideband->tracks);
}

/* While a CPU lacks switches, a thread that pauses may go there and come back unseen. */
static struct bkt_error *decode_before_switches(struct perf_sideband *sideband,
						feeder_vector *feeders)
{
	if (!sideband->switches_start)
		return NULL;
	track_set_doubt_pauses(sideband->tracks);
	TRY(decode_by_time(feeders, sideband->switches_start));
	track_set_trust_pauses(sideband->tracks);
	return NULL;
}

/* A thread may come back from a CPU that is not traced to the very address where it left. */
static struct bkt_error *decode_past_untraced_visits(struct perf_data *data, feeder_vector *feeders)
{
	AUTO_VECTOR origin_vector visits = { 0 };

	TRY(perf_list_untraced_visits(data, &visits));
	vector_for_each(visit, &visits) {
		uint64_t until = TIME_END;

		TRY(decode_by_time(feeders, visit->time));

		struct track *track = data->host.find_running(data->host.context, visit, &until);
		if (track)
			TRY(track_add_gap(track, GAP_NOT_TRACED, 0,
					  "the thread ran on CPU %d, which was not traced",
					  visit->cpu));
	}
	return NULL;
}

static struct bkt_error *decode_fragment(void *context, size_t queue_index,
					 const struct perf_fragment *fragment)
{
	feeder_vector *feeders = context;
	struct feeder *feeder = &feeders->items[queue_index];
	bool is_last = fragment == vector_last(&feeder->queue->fragments);

	stop_skipping_at_latest_start(feeder);
	TRY(feed_some(feeder, UINT64_MAX));
	if (is_last && !is_bts(feeder))
		TRY(pt_decoder_finish(feeder->decoder));
	else if (is_last || (feeder->queue->cpu >= 0 && feeders->count > 1))
		TRY(decoder_flush(feeder->decoder));
	if (is_last)
		decoder_destroy(TAKE(feeder->decoder));
	return NULL;
}

static struct pt_model model_of(const struct perf_data *data)
{
	const struct cpu_model *given = &data->sideband->input->options->cpu;
	static const char vendor[] = "GenuineIntel";
	unsigned long numbers[3] = { 0 };

	if (given->known)
		return (struct pt_model){ given->family, given->model, given->stepping };
	if (data->cpuid && text_starts_with(data->cpuid, vendor)) {
		char *next = data->cpuid + strlen(vendor);

		for (size_t i = 0; i < ARRAY_SIZE(numbers) && *next == ','; i++)
			numbers[i] = strtoul(next + 1, &next, 10);
	}
	return (struct pt_model){ (uint16_t)numbers[0], (uint8_t)numbers[1], (uint8_t)numbers[2] };
}

static struct pt_timing timing_of(const struct perf_data *data, uint64_t config)
{
	uint64_t period_mask = perf_data_info(data, PT_INFO_MTC_PERIOD_MASK);
	struct pt_timing timing = {
		.zero = perf_data_info(data, PT_INFO_TIME_ZERO),
		.multiplier = (uint32_t)perf_data_info(data, PT_INFO_TIME_MULTIPLIER),
		.shift = (uint16_t)perf_data_info(data, PT_INFO_TIME_SHIFT),
		.nominal_ratio = (uint8_t)perf_data_info(data, PT_INFO_NOMINAL_RATIO),
		.tsc_ticks = (uint32_t)perf_data_info(data, PT_INFO_TSC_TICKS),
		.crystal_ticks = (uint32_t)perf_data_info(data, PT_INFO_CRYSTAL_TICKS),
	};

	if (!data->has_times || !perf_data_info(data, PT_INFO_HAS_TIME_ZERO) ||
	    !(config & perf_data_info(data, PT_INFO_TSC_MASK)))
		return (struct pt_timing){ 0 };
	if (period_mask)
		timing.mtc_period =
			(uint8_t)((config & period_mask) >> __builtin_ctzll(period_mask));
	if (data->queues.count && data->queues.items[0].buffers.count)
		timing.reference = data->queues.items[0].buffers.items[0].reference;
	return timing;
}

static struct bkt_error *check_config(const struct perf_data *data, uint64_t config)
{
	bool lacks_branches = (config & CONFIG_PT) && !(config & CONFIG_BRANCH);

	if (!lacks_branches && !(config & CONFIG_NO_TNT))
		return NULL;
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "%s was recorded with %s, so it does not say which way branches went. "
			 "Record it again without that term",
			 data->name, lacks_branches ? "branch=0" : "notnt");
}

static const struct perf_attr *pt_attr(const struct perf_data *data)
{
	return perf_data_find_attr(data, (uint32_t)perf_data_info(data, PT_INFO_PMU_TYPE));
}

/* A TSC is written only at a PSB and as the event starts, which it need not do for each thread. */
static bool has_only_tsc(const struct perf_data *data)
{
	const struct perf_attr *attr = pt_attr(data);
	uint64_t finer =
		perf_data_info(data, PT_INFO_MTC_MASK) | perf_data_info(data, PT_INFO_CYC_MASK);

	return attr && finer && !(attr->config & finer);
}

static struct bkt_error *read_settings(const struct perf_data *data, struct pt_settings *ret)
{
	const struct perf_attr *attr = pt_attr(data);
	uint64_t config = attr ? attr->config : 0;

	*ret = (struct pt_settings){
		.model = model_of(data),
		.timing = timing_of(data, config),
		.traces_kernel = attr && !attr->exclude_kernel,
		.traces_events = config & CONFIG_EVENT,
	};
	TRY(check_config(data, config));
	return perf_read_filters(data, ret);
}

static struct bkt_error *decode_pt_queues(struct perf_data *data, struct pt_shared *shared,
					  bool has_time)
{
	CLEANUP(feeders_deinit) feeder_vector feeders = { 0 };
	bool by_time = false;

	if (!has_time)
		TRY(perf_prepare_untimed(data));
	if (!has_time || !data->has_switches || has_only_tsc(data))
		TRY(perf_data_doubt_threads(data));
	TRY(perf_keep_newest(data));
	vector_for_each(queue, &data->queues) {
		struct feeder feeder = { .data = data, .queue = queue };

		by_time |= has_time && queue->cpu >= 0;
		feeder.finds_threads_by_time = has_time && queue->cpu >= 0 && data->has_switches;
		TRY(vector_push(&feeders, feeder));
		TRY(pt_decoder_create(shared, &data->host, &vector_last(&feeders)->decoder));
	}
	if (!by_time)
		return perf_data_visit_fragments(data, decode_fragment, &feeders);
	TRY(skip_to_latest_start(data, &feeders));
	TRY(decode_before_switches(data->sideband, &feeders));
	TRY(decode_past_untraced_visits(data, &feeders));
	return decode_by_time(&feeders, TIME_END);
}

/* AUX records do not say which bytes of a snapshot they stand for. */
static void doubt_partial_snapshots(struct perf_data *data)
{
	bool has_holes = false;

	vector_for_each(aux, &data->sideband->auxes)
		has_holes |= data->is_snapshot && (aux->flags & AUX_PARTIAL);
	if (!has_holes)
		return;
	observer_notice(data->observer,
			"%s was recorded on a processor that does not trace while it runs virtual "
			"machines; there is a gap wherever tracing went off",
			data->name);
	track_set_doubt_pauses(data->sideband->tracks);
}

static struct bkt_error *decode_pt(struct perf_data *data)
{
	struct pt_settings settings;
	struct pt_shared *shared = NULL;

	TRY(read_settings(data, &settings));
	doubt_partial_snapshots(data);
	TRY(error_wrap(pt_shared_create(data->trace, &settings, &shared), "%s", data->name));

	struct bkt_error *error = decode_pt_queues(data, shared, settings.timing.multiplier);
	pt_shared_destroy(shared);
	return error;
}

static struct bkt_error *decode_bts(struct perf_data *data)
{
	CLEANUP(feeders_deinit) feeder_vector feeders = { 0 };

	TRY(perf_prepare_untimed(data));
	vector_for_each(queue, &data->queues) {
		TRY(vector_push(&feeders, (struct feeder){ .data = data, .queue = queue }));
		TRY(bts_decoder_create(data->trace, ISA_X86_64, &data->host,
				       &vector_last(&feeders)->decoder));
	}
	return perf_data_visit_fragments(data, decode_fragment, &feeders);
}

const struct perf_auxtrace perf_auxtrace_pt = { AUXTRACE_PT, "pt", ISA_X86_64, decode_pt };
const struct perf_auxtrace perf_auxtrace_bts = { AUXTRACE_BTS, "bts", ISA_X86_64, decode_bts };

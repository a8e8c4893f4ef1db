#include "src/source/hardware/raw_trace.h"

#include <inttypes.h>

#include "src/source/hardware/raw_log.h"

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	struct raw_trace *raw = context;

	ret->track = raw->track;
	code_versions_locate(&raw->code, origin->time, ret);
	return NULL;
}

struct bkt_error *raw_trace_init(struct raw_trace *raw, struct pmu_session *session,
				 struct trace_thread *thread, struct module *unknown_code)
{
	*raw = (struct raw_trace){
		.session = session,
		.thread = thread,
		.reader.host = { locate, raw },
	};
	TRY(code_versions_init(&raw->code, session->trace->image, unknown_code));
	return track_create(session->tracks, thread, thread->pid, thread->tid, &raw->track);
}

static void drop_decoder(struct raw_trace *raw)
{
	decoder_destroy(TAKE(raw->reader.decoder));
	hash_map_deinit(&raw->reader.units);
	raw->reader.units = (struct hash_map){ 0 };
}

void raw_trace_deinit(struct raw_trace *raw)
{
	drop_decoder(raw);
	code_versions_deinit(&raw->code);
	vector_deinit(&raw->entries);
	vector_deinit(&raw->bytes);
}

/* Each entry is charged as one run id, as an instruction is in the ring of the `step` source. */
uint64_t raw_trace_size(const struct raw_trace *raw)
{
	return raw->bytes.count + raw->entries.count * sizeof(run_id);
}

/* Drops the oldest SIZE bytes of trace, and all entries before the next one. */
static void drop_trace(struct raw_trace *raw, size_t size)
{
	size_t dropped = 0;

	vector_remove(&raw->bytes, 0, size);
	for (; dropped < raw->entries.count && (size || raw->bytes.count); dropped++) {
		struct raw_trace_entry *entry = &raw->entries.items[dropped];

		if (entry->kind != RAW_TRACE_BYTES)
			continue;
		if (entry->size > size) {
			entry->size -= size;
			break;
		}
		size -= entry->size;
	}
	vector_remove(&raw->entries, 0, dropped);
}

static void forget_old_code(struct raw_trace *raw)
{
	code_versions_forget(&raw->code, raw->entries.count ? raw->entries.items[0].interval
							    : raw->code.interval);
}

static void trim(struct raw_trace *raw)
{
	uint64_t excess = raw_trace_size(raw) - raw->limit;
	unsigned unit = raw->session->pmu->unit_size;
	size_t entries = 0;
	size_t bytes = 0;

	for (; excess; entries++) {
		struct raw_trace_entry *entry = &raw->entries.items[entries];
		size_t size = entry->kind == RAW_TRACE_BYTES ? entry->size : 0;
		size_t cut = (excess + unit - 1) / unit * unit;

		if (size > cut) {
			entry->size -= cut;
			bytes += cut;
			break;
		}
		bytes += size;
		excess -= MIN(excess, size + sizeof(run_id));
	}
	vector_remove(&raw->entries, 0, entries);
	vector_remove(&raw->bytes, 0, bytes);
	raw->has_overflowed = true;
	forget_old_code(raw);
}

static void log_id(const struct pmu_session *session, run_id id)
{
	const struct run_table *runs = session->trace->runs;

	if (!run_table_is_mark(runs, id)) {
		raw_log_event(session, "step", ", \"pc\": %" PRIu64,
			      run_table_run(runs, id).address);
		return;
	}

	struct mark mark = run_table_mark(runs, id);
	raw_log_event(session, "mark", ", \"kind\": %d, \"value\": %d, \"pc\": %" PRIu64, mark.kind,
		      mark.value, mark.address);
}

static void log_entry(const struct raw_trace *raw, const struct raw_trace_entry *entry)
{
	const struct pmu_session *session = raw->session;

	switch (entry->kind) {
	case RAW_TRACE_ID:
		log_id(session, entry->id);
		break;
	case RAW_TRACE_BEGIN:
		raw_log_event(session, "begin", ", \"pc\": %" PRIu64 ", \"limit\": %" PRIu64,
			      entry->pc, raw->limit);
		break;
	case RAW_TRACE_BYTES:
		raw_log_bytes(session, raw->bytes.items + raw->bytes.count - entry->size,
			      entry->size, entry->follows_on, &entry->label);
		break;
	case RAW_TRACE_LOSS:
		raw_log_event(session, "loss", ", \"cause\": \"%s\"", entry->loss);
		break;
	case RAW_TRACE_END:
		raw_log_event(session, "end", ", \"pc\": %" PRIu64 ", \"kind\": %d", entry->pc,
			      entry->end);
		break;
	}
}

/* Trimming waits for twice the limit, to amortise the cost of moving the rest. */
static struct bkt_error *add(struct raw_trace *raw, struct raw_trace_entry entry)
{
	entry.interval = raw->code.interval;
	TRY(vector_push(&raw->entries, entry));
	if (raw->session->settings->raw_log)
		log_entry(raw, &entry);
	if (raw->limit && raw_trace_size(raw) > 2 * raw->limit)
		trim(raw);
	return NULL;
}

struct bkt_error *raw_trace_add_run(struct raw_trace *raw, const struct run *run)
{
	AUTO_VECTOR u32_vector ids = { 0 };

	TRY(run_table_add_run(raw->session->trace->runs, run, &ids));
	vector_for_each(id, &ids)
		TRY(add(raw, (struct raw_trace_entry){ RAW_TRACE_ID, .id = *id }));
	return NULL;
}

struct bkt_error *raw_trace_add_mark(struct raw_trace *raw, const struct mark *mark)
{
	run_id id;

	TRY(run_table_add_mark(raw->session->trace->runs, mark, &id));
	return add(raw, (struct raw_trace_entry){ RAW_TRACE_ID, .id = id });
}

struct bkt_error *raw_trace_begin(struct raw_trace *raw, uint64_t pc, const struct space *space)
{
	TRY(code_versions_begin(&raw->code, space));
	return add(raw, (struct raw_trace_entry){ RAW_TRACE_BEGIN, .pc = pc });
}

struct bkt_error *raw_trace_add_bytes(struct raw_trace *raw, const uint8_t *bytes, size_t size,
				      bool follows_on, const struct fragment_label *label)
{
	struct raw_trace_entry entry = { RAW_TRACE_BYTES, .size = (uint32_t)size, .label = *label,
					 .follows_on = follows_on };

	TRY(vector_reserve(&raw->entries, raw->entries.count + 1));
	TRY(vector_append(&raw->bytes, bytes, size));
	return add(raw, entry);
}

struct bkt_error *raw_trace_add_loss(struct raw_trace *raw, const char *cause)
{
	if (raw->entries.count && vector_last(&raw->entries)->kind == RAW_TRACE_LOSS)
		return NULL;
	return add(raw, (struct raw_trace_entry){ RAW_TRACE_LOSS, .loss = cause });
}

struct bkt_error *raw_trace_end(struct raw_trace *raw, enum interval_end end, uint64_t pc)
{
	return add(raw, (struct raw_trace_entry){ RAW_TRACE_END, .pc = pc, .end = end });
}

void raw_trace_overflow(struct raw_trace *raw)
{
	raw_log_event(raw->session, "overflow", ", \"dropped\": %zu", raw->bytes.count);
	raw->entries.count = 0;
	raw->bytes.count = 0;
	raw->has_overflowed = true;
	forget_old_code(raw);
}

bool raw_trace_take_overflow(struct raw_trace *raw)
{
	const struct pmu *pmu = raw->session->pmu;

	raw_log_event(raw->session, "read", ", \"limit\": %" PRIu64, raw->limit);
	if (raw->limit && raw_trace_size(raw) > raw->limit)
		trim(raw);
	if (!raw->has_overflowed)
		return false;

	/*
	 * Drop all before the first sync point. If only the trace were dropped, the single steps
	 * around it would seem to be consecutive.
	 */
	size_t start = pmu->find_start && raw->bytes.count
			       ? pmu->find_start(raw->bytes.items, raw->bytes.count)
			       : 0;
	if (start)
		drop_trace(raw, start);
	raw->has_overflowed = false;
	drop_decoder(raw);
	track_reset(raw->track);
	return true;
}

static struct origin origin_of(const struct raw_trace_entry *entry)
{
	bool has_cpu = entry->kind == RAW_TRACE_BYTES;

	return (struct origin){ entry->interval, has_cpu ? entry->label.cpu : UNKNOWN_ID,
				UNKNOWN_ID };
}

/* With BREAKS, what is fed next does not continue what was fed so far. */
static struct bkt_error *flush(struct raw_trace *raw, const struct raw_trace_entry *entry,
			       bool breaks)
{
	struct decoder *decoder = raw->reader.decoder;
	struct capture end = { .start = CAPTURE_RESTARTS, .origin = origin_of(entry) };

	if (!decoder)
		return NULL;
	if (breaks)
		TRY(decoder_feed(decoder, &end));
	return decoder_flush(decoder);
}

static struct bkt_error *decode_begin(struct raw_trace *raw, const struct raw_trace_entry *entry)
{
	const struct pmu *pmu = raw->session->pmu;
	struct origin origin = origin_of(entry);

	if (pmu->reach) {
		TRY(pmu->prepare(raw->session, &raw->reader, NULL));
		TRY(flush(raw, entry, true));
		TRY(pmu->reach(raw->reader.decoder, &origin, END_AT_PC, entry->pc));
	}
	track_expect(raw->track, entry->pc);
	return NULL;
}

static struct bkt_error *decode_trace(struct raw_trace *raw, const struct raw_trace_entry *entry,
				      const uint8_t *bytes)
{
	const struct pmu *pmu = raw->session->pmu;
	/* A decoder that has been told where the trace begins must not forget it. */
	bool continues = entry->follows_on || pmu->reach;
	struct capture capture = { bytes, entry->size,
				   continues ? CAPTURE_CONTINUES : CAPTURE_RESTARTS,
				   origin_of(entry) };

	TRY(pmu->prepare(raw->session, &raw->reader, &entry->label));
	return decoder_feed(raw->reader.decoder, &capture);
}

/* The kernel does not report every loss, but the trace then ends at the wrong address. */
static struct bkt_error *decode_end(struct raw_trace *raw, const struct raw_trace_entry *entry)
{
	const struct pmu *pmu = raw->session->pmu;
	struct origin origin = origin_of(entry);
	struct destination destination;

	if (pmu->reach && raw->reader.decoder)
		return pmu->reach(raw->reader.decoder, &origin, entry->end, entry->pc);
	TRY(flush(raw, entry, pmu->has_sink));
	if (entry->end != END_AT_PC)
		return NULL;
	code_versions_locate(&raw->code, entry->interval, &destination);
	return track_reach(raw->track, destination.space, entry->pc);
}

static struct bkt_error *decode_entry(struct raw_trace *raw, const struct raw_trace_entry *entry,
				      const uint8_t **bytes)
{
	switch (entry->kind) {
	case RAW_TRACE_ID:
		return track_add_id(raw->track, entry->id);
	case RAW_TRACE_BEGIN:
		return decode_begin(raw, entry);
	case RAW_TRACE_BYTES:
		*bytes += entry->size;
		return decode_trace(raw, entry, *bytes - entry->size);
	case RAW_TRACE_LOSS:
		TRY(flush(raw, entry, true));
		return track_add_gap(raw->track, GAP_LOST, 0, "%s", entry->loss);
	default:
		return decode_end(raw, entry);
	}
}

struct bkt_error *raw_trace_decode(struct raw_trace *raw)
{
	const uint8_t *bytes = raw->bytes.items;
	struct bkt_error *error = NULL;

	for (size_t i = 0; i < raw->entries.count && !error; i++)
		error = decode_entry(raw, &raw->entries.items[i], &bytes);
	raw->entries.count = 0;
	raw->bytes.count = 0;
	forget_old_code(raw);
	if (error) {
		drop_decoder(raw);
		error_free(track_add_gap(raw->track, GAP_BAD_TRACE, 0, "%s", error->message));
	}
	return error_first(error, track_flush(raw->track));
}

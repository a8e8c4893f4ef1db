/*
 * A ring that never overwrites is read by its PERF_RECORD_AUX records, which leave out padding and
 * tell of losses. So is a sink's in overwrite mode, where the head never wraps.
 *
 * In overwrite mode the head of PT and BTS is an offset, and a steady loop writes the same bytes on
 * each lap, so neither can show that a lap was made. But a new ring is all zeros. While its last
 * bytes are still zero there has been no lap, and we replace a ring long before they are reached.
 *
 * After a truncated record the driver stops, but the kernel only notes that the event is to be
 * disabled. It may count as enabled for long after, so that enabling it does nothing. If the driver
 * had refused to start, the note outlasts disabling too, and takes effect at the end of some later
 * time slice. Only a new event is sure to go on, and to begin with a sync point.
 */
#include "src/source/hardware/aux_ring.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

#include "src/source/hardware/raw_log.h"

enum {
	RECORD_PAGES = 8,
	USUAL_MIN_PAGES = 2,
	/*
	 * The driver sets its stop as it wakes us, by the old tail. With the default of two
	 * regions, it would then reach that stop however soon we read.
	 */
	REGIONS = 4,
	MAX_RING_SIZE = 1 << 30,
	/* More than any run of padding or zero bytes within trace. */
	CANARY_SIZE = 512,
	SPENT_FRACTION = 8,
	TRIAL_TURNS = 16,

	/* Older headers lack these. */
	RECORD_AUX_OUTPUT_HW_ID = 21,
	AUX_FLAG_FORMAT_MASK = 0xff00,
	AUX_FLAG_FORMAT_RAW = 0x0100,
	HW_ID_MAJOR_SHIFT = 60,
	TRACE_ID_MASK = 0x7f,
};

static const char ring_was_full[] = "the trace buffer was full; a larger buffer-size may help";
static const char sink_was_busy[] = "the sink was full, or in use by another thread or program";
static const char sink_wrapped[] = "the trace unit paused at the end of its buffer";
static const char no_path[] = "the thread ran on a CPU that cannot reach the sink; try taskset";
static const char records_lost[] = "the kernel's records of the trace were lost";
static const char in_vmx[] = "the processor does not trace while it runs virtual machines";

struct opening {
	struct ring *ring;
	uint64_t wanted;
	struct bkt_error *error;
};

static bool hides_laps(const struct ring *ring)
{
	return ring->overwrites && ring->pmu->head_wraps;
}

static size_t least_size(const struct ring *ring)
{
	unsigned pages = ring->pmu->has_regions ? REGIONS : USUAL_MIN_PAGES;

	return (size_t)getpagesize() * MAX(ring->session->min_pages, hides_laps(ring) ? 1 : pages);
}

static struct bkt_error *explain_mapping(const struct ring *ring, int errnum)
{
	if (errnum == ENOMEM && ring->pmu->has_sink)
		return error_new(
			BKT_ERROR_UNSUPPORTED,
			"no trace sink can be reached; load coresight-trbe or coresight-tmc, "
			"or name one with `set record btrace etm sink`");
	return perf_explain_mapping(errnum, ring->size);
}

/* The watermark is fixed when an event is opened, so each size takes a new one. */
static struct bkt_error *open_largest(struct ring *ring, uint64_t wanted)
{
	struct perf_event_attr attr = ring->session->attr;

	ring->size = least_size(ring);
	while (ring->size < wanted && ring->size < MAX_RING_SIZE)
		ring->size *= 2;
	for (;; ring->size /= 2) {
		attr.aux_watermark = ring->pmu->has_regions ? ring->size / REGIONS : 0;
		TRY(perf_event_init(&ring->event, &attr, ring->tid, RECORD_PAGES));

		struct perf_event_mmap_page *page = ring->event.page;
		page->aux_offset = ring->event.mapped_size;
		page->aux_size = ring->size;
		ring->bytes =
			perf_map(ring->event.fd, ring->size, page->aux_offset, !ring->overwrites);
		if (ring->bytes)
			return NULL;
		if ((errno != EPERM && errno != ENOMEM) || ring->size == least_size(ring))
			return explain_mapping(ring, errno);
		perf_event_deinit(&ring->event);
	}
}

static void *open_ring(void *argument)
{
	struct opening *opening = argument;

	opening->error = open_largest(opening->ring, opening->wanted);
	return NULL;
}

/*
 * A sink that CPUs share mixes the trace of all events that one thread has opened, in the buffer of
 * the first. Events of different owners take turns instead, and are told when they miss one.
 */
static void open_with_new_owner(struct opening *opening)
{
	pthread_t owner;
	int errnum = pthread_create(&owner, NULL, open_ring, opening);

	if (errnum)
		opening->error = error_system(errnum, "cannot start a thread");
	else
		pthread_join(owner, NULL);
}

struct bkt_error *ring_init(struct ring *ring, const struct pmu_session *session, pid_t tid,
			    uint64_t wanted, bool overwrites)
{
	struct opening opening = { ring, wanted };

	*ring = (struct ring){
		.session = session,
		.pmu = session->pmu,
		.tid = tid,
		.poll_fd = -1,
		.overwrites = overwrites && !session->needs_tail,
		.cpu = UNKNOWN_ID,
	};
	if (ring->pmu->has_sink)
		open_with_new_owner(&opening);
	else
		open_ring(&opening);
	if (opening.error)
		ring_deinit(ring);
	else
		raw_log_event(session, "ring", ", \"size\": %zu, \"overwrites\": %d", ring->size,
			      ring->overwrites);
	return opening.error;
}

void ring_deinit(struct ring *ring)
{
	if (ring->bytes)
		perf_unmap((void *)ring->bytes, ring->size);
	perf_event_deinit(&ring->event);
	vector_deinit(&ring->fragments);
	hash_map_deinit(&ring->trace_ids);
	hash_map_deinit(&ring->cpus_with_sink);
	*ring = (struct ring){ 0 };
}

struct bkt_error *ring_watch(struct ring *ring, int poll_fd)
{
	ring->poll_fd = poll_fd;
	return perf_event_watch(&ring->event, poll_fd);
}

bool ring_is_fit(const struct ring *ring, bool overwrites)
{
	return ring->bytes && !ring->needs_reopening &&
	       (ring->overwrites == overwrites || ring->session->needs_tail);
}

void ring_start(struct ring *ring)
{
	perf_switch(ring->event.fd, true);
}

static uint64_t load_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->event.page->aux_head, __ATOMIC_ACQUIRE);
}

static struct bkt_error *note_loss(struct ring *ring, const char *loss)
{
	if (ring->fragments.count && vector_last(&ring->fragments)->loss)
		return NULL;
	if (!ring->fragments.count)
		TRY(vector_push(&ring->fragments,
				(struct ring_fragment){ ring->position, ring->position }));
	vector_last(&ring->fragments)->loss = loss;
	return NULL;
}

static struct bkt_error *note_stall(struct ring *ring, const char *loss)
{
	ring->stall = loss;
	ring->needs_reopening = true;
	return note_loss(ring, loss);
}

static struct bkt_error *note_fragment(struct ring *ring, struct reader *body)
{
	uint64_t offset = reader_u64(body);
	uint64_t size = reader_u64(body);
	uint64_t flags = reader_u64(body);
	uint32_t cpu = reader_u32(body);
	uint64_t start = flags & PERF_AUX_FLAG_OVERWRITE ? offset - size : offset;
	struct ring_fragment fragment = { start, start + size, .loss = ring->stall };

	TRY(reader_check(body, "an AUX record"));
	raw_log_event(ring->session, "aux",
		      ", \"offset\": %" PRIu64 ", \"size\": %" PRIu64 ", \"flags\": %" PRIu64
		      ", \"cpu\": %u",
		      offset, size, flags, cpu);
	if (hides_laps(ring))
		return flags & PERF_AUX_FLAG_PARTIAL ? note_loss(ring, in_vmx) : NULL;

	fragment.label = (struct fragment_label){
		.cpu = (int32_t)cpu,
		.trace_id = (uint8_t)hash_map_get(&ring->trace_ids, cpu),
		.is_raw = (flags & AUX_FLAG_FORMAT_MASK) == AUX_FLAG_FORMAT_RAW,
	};
	/* The holes in a partial record cannot be located, so none of it is used. */
	if (flags & PERF_AUX_FLAG_PARTIAL) {
		fragment.start = fragment.end;
		fragment.loss = in_vmx;
	}
	if (size) {
		ring->has_traced = true;
		TRY(vector_push(&ring->fragments, fragment));
		TRY(hash_map_put(&ring->cpus_with_sink, cpu, true));
	}

	/* Where a sink lost what came before, the trace begins with a barrier or in mid-stream. */
	if (flags & PERF_AUX_FLAG_TRUNCATED)
		return note_stall(ring, ring->pmu->has_sink ? sink_was_busy : ring_was_full);
	return flags & PERF_AUX_FLAG_COLLISION ? note_loss(ring, sink_wrapped) : NULL;
}

static struct bkt_error *note_trace_id(struct ring *ring, struct reader *body)
{
	uint64_t payload = reader_u64(body);
	uint32_t cpu = reader_u32(body);

	TRY(reader_check(body, "a trace ID"));
	if (payload >> HW_ID_MAJOR_SHIFT)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "the kernel announces trace IDs in a form that is newer than this "
				 "backtrail");
	TRY(hash_map_put(&ring->cpus_with_sink, cpu, true));
	return payload & TRACE_ID_MASK
		       ? hash_map_put(&ring->trace_ids, cpu, payload & TRACE_ID_MASK)
		       : NULL;
}

/* On a CPU with no path to the sink, the driver reports no error and writes no trace. */
static struct bkt_error *move_to_cpu(struct ring *ring, int32_t cpu)
{
	int32_t left = ring->cpu;

	ring->cpu = cpu;
	if (left == cpu || left == UNKNOWN_ID ||
	    hash_map_get(&ring->cpus_with_sink, (uint32_t)left))
		return NULL;
	return note_loss(ring, no_path);
}

static struct bkt_error *note_record(void *context, struct perf_event_record *record)
{
	struct ring *ring = context;

	if (record->type == PERF_RECORD_AUX)
		return note_fragment(ring, &record->body);
	if (record->type == RECORD_AUX_OUTPUT_HW_ID)
		return note_trace_id(ring, &record->body);
	if (record->type == PERF_RECORD_SWITCH)
		return move_to_cpu(ring, (int32_t)reader_u32(&record->body));
	if (record->type == PERF_RECORD_LOST && !hides_laps(ring))
		return note_stall(ring, records_lost);
	return NULL;
}

static struct bkt_error *copy_bytes(struct ring *ring, struct raw_trace *raw, size_t offset,
				    size_t size, const struct fragment_label *label)
{
	if (!size)
		return NULL;
	TRY(raw_trace_add_bytes(raw, ring->bytes + offset, size, ring->follows_on, label));
	ring->follows_on = true;
	return NULL;
}

static struct bkt_error *add_loss(struct ring *ring, struct raw_trace *raw, const char *loss)
{
	ring->follows_on = false;
	/* Only a new event is sure to write a sync point at once. */
	ring->needs_reopening |= ring->pmu->find_start != NULL;
	return raw_trace_add_loss(raw, loss);
}

static struct bkt_error *copy_fragment(struct ring *ring, struct raw_trace *raw,
				       const struct ring_fragment *fragment)
{
	size_t offset = fragment->start & (ring->size - 1);
	size_t size = fragment->end - fragment->start;
	size_t first = MIN(size, ring->size - offset);

	if (size > ring->size)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the kernel reports more trace than it can hold");
	ring->follows_on &= !ring->pmu->has_sink;
	TRY(copy_bytes(ring, raw, offset, first, &fragment->label));
	TRY(copy_bytes(ring, raw, 0, size - first, &fragment->label));
	ring->position = MAX(ring->position, fragment->end);
	return fragment->loss ? add_loss(ring, raw, fragment->loss) : NULL;
}

static struct bkt_error *copy_fragments(struct ring *ring, struct raw_trace *raw)
{
	struct bkt_error *error = NULL;

	for (size_t i = 0; i < ring->fragments.count && !error; i++)
		error = copy_fragment(ring, raw, &ring->fragments.items[i]);
	ring->fragments.count = 0;
	return error;
}

/* A sink that fills its buffer exactly may have wrapped in it, so that counts as an overflow. */
static void drop_overwritten(struct ring *ring, uint64_t head)
{
	size_t dropped = 0;

	if (head < ring->position + ring->size)
		return;
	ring->has_overflowed = true;
	ring->position = head - ring->size;
	while (dropped < ring->fragments.count &&
	       ring->fragments.items[dropped].end <= ring->position)
		dropped++;
	vector_remove(&ring->fragments, 0, dropped);
	if (ring->fragments.count)
		ring->fragments.items[0].start =
			MAX(ring->fragments.items[0].start, ring->position);
}

/*
 * From a tail within a page, PT's driver can count a page too few. In a ring that is almost full it
 * then sets its stop a lap too late, and overwrites what we have not read.
 */
static uint64_t new_tail(const struct ring *ring)
{
	return ring->pmu->has_regions ? align_down(ring->position, (uint64_t)getpagesize())
				      : ring->position;
}

/* Records are written before the head moves, so all below HEAD is read, padding or lost. */
static struct bkt_error *drain(struct ring *ring, struct raw_trace *raw, uint64_t head)
{
	uint64_t old_tail = ring->event.page->aux_tail;

	TRY(copy_fragments(ring, raw));
	ring->position = MAX(ring->position, head);
	__atomic_store_n(&ring->event.page->aux_tail, new_tail(ring), __ATOMIC_SEQ_CST);

	/* With no room at all, which may have come about just now, the kernel writes no record. */
	if (load_head(ring) - old_tail < ring->size - 1)
		return NULL;
	TRY(note_stall(ring, ring_was_full));
	return copy_fragments(ring, raw);
}

/* The thread runs on meanwhile. The old event goes first, as it can have only one. */
static struct bkt_error *reopen(struct ring *ring, struct raw_trace *raw)
{
	const struct ring old = *ring;

	TRY(ring_finish(ring, raw));
	TRY(raw_trace_add_loss(raw, old.stall));
	ring_deinit(ring);

	struct bkt_error *refusal = ring_init(ring, old.session, old.tid, old.size, old.overwrites);
	if (!refusal)
		refusal = ring_watch(ring, old.poll_fd);
	if (refusal)
		ring_deinit(ring);
	else
		ring_start(ring);
	error_free(refusal);
	return NULL;
}

struct bkt_error *ring_serve(struct ring *ring, struct raw_trace *raw)
{
	if (!ring->bytes)
		return NULL;

	uint64_t head = load_head(ring);
	TRY(perf_event_read(&ring->event, note_record, ring));
	if (!ring->overwrites)
		TRY(drain(ring, raw, head));
	else if (!hides_laps(ring))
		drop_overwritten(ring, head);
	if (!ring->stall)
		return NULL;
	if (ring->has_traced || head)
		return reopen(ring, raw);

	/* A new event would find the sink busy too, and the kernel keeps trying this one. */
	ring_start(ring);
	return NULL;
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
	return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/*
 * The ring may have wrapped any number of times, so only bytes that must be the newest are taken.
 */
static struct bkt_error *copy_by_head(struct ring *ring, struct raw_trace *raw, size_t head)
{
	const struct fragment_label label = { .cpu = UNKNOWN_ID };
	size_t limit = ring->size - ring->size % ring->pmu->unit_size;
	size_t start = ring->position;

	if (head > limit)
		return error_new(BKT_ERROR_BAD_DATA, "the kernel's head lies outside its ring");

	size_t witness = MAX(head, limit - CANARY_SIZE);
	bool has_wrapped = head < start || !is_zero(ring->bytes + witness, limit - witness);
	ring->position = head;
	ring->needs_reopening = has_wrapped || head > ring->size / SPENT_FRACTION;
	if (has_wrapped || witness == head) {
		raw_trace_overflow(raw);
		ring->follows_on = false;
	}
	if (ring->fragments.count) {
		ring->fragments.count = 0;
		return add_loss(ring, raw, ring->fragments.items[0].loss);
	}
	if (has_wrapped) {
		start = MAX(start, head);
		TRY(copy_bytes(ring, raw, start, limit - start, &label));
		start = 0;
	}
	return copy_bytes(ring, raw, start, head - start, &label);
}

struct bkt_error *ring_finish(struct ring *ring, struct raw_trace *raw)
{
	if (!ring->bytes)
		return NULL;

	/* A stalled event may have gone off with any trace so far, but not with what we flush. */
	TRY(perf_event_read(&ring->event, note_record, ring));
	ring->stall = NULL;

	/*
	 * A stop can be reported before the thread is scheduled out, which flushes its last trace.
	 */
	perf_switch(ring->event.fd, false);

	uint64_t head = load_head(ring);
	TRY(perf_event_read(&ring->event, note_record, ring));
	TRY(move_to_cpu(ring, UNKNOWN_ID));
	if (!ring->overwrites)
		return drain(ring, raw, head);
	if (hides_laps(ring))
		return copy_by_head(ring, raw, head);

	drop_overwritten(ring, head);
	if (ring->has_overflowed)
		raw_trace_overflow(raw);
	ring->has_overflowed = false;
	TRY(copy_fragments(ring, raw));
	ring->position = head;
	return NULL;
}

struct bkt_error *ring_try_out(const struct pmu_session *session)
{
	CLEANUP(ring_deinit) struct ring ring = { 0 };

	TRY(ring_init(&ring, session, gettid(), 0, false));
	ring_start(&ring);
	for (volatile int turn = 0; turn < TRIAL_TURNS; turn++)
		continue;
	perf_switch(ring.event.fd, false);
	TRY(perf_event_read(&ring.event, note_record, &ring));
	if (ring.has_traced)
		return NULL;
	return error_new(BKT_ERROR_UNSUPPORTED, "the %s PMU opens but writes no trace; %s",
			 session->pmu->name,
			 session->pmu->has_sink
				 ? "its sink may be in use, or out of this CPU's reach"
				 : "a hypervisor may advertise it without passing it through");
}

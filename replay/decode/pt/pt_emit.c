#include "replay/decode/pt/pt_emit.h"

#include <inttypes.h>

enum {
	/* Far more than fits in a hardware transaction. */
	MAX_TRANSACTION_RANGES = 1 << 20,
	RUNS_AT_ONCE = 256,
	TSC_PACKET_BITS = 56,
	MAX_TIME_SHIFT = 63,
};

void pt_emitter_deinit(struct pt_emitter *emitter)
{
	vector_deinit(&emitter->transaction);
}

static bool has_time(const struct pt_emitter *emitter)
{
	return emitter->settings->timing.multiplier;
}

struct origin pt_emitter_origin(const struct pt_emitter *emitter, struct origin capture,
				uint64_t tsc)
{
	const struct pt_timing *timing = &emitter->settings->timing;
	const unsigned unknown_bits = 64 - TSC_PACKET_BITS;
	unsigned shift = MIN(timing->shift, MAX_TIME_SHIFT);

	if (!has_time(emitter) || !tsc)
		return capture;
	if (timing->reference)
		tsc = timing->reference +
		      (uint64_t)((int64_t)((tsc - timing->reference) << unknown_bits) >>
				 unknown_bits);

	uint64_t fraction = tsc & (((uint64_t)1 << shift) - 1);
	capture.time = timing->zero + (tsc >> shift) * timing->multiplier +
		       (fraction * timing->multiplier >> shift);
	return capture;
}

static inline struct bkt_error *add_range(const struct destination *destination,
					  const struct pt_item *item, bool speculative)
{
	struct insn_range range = {
		.address = item->address,
		.count = item->value,
		.isa = item->is_32_bit ? ISA_X86_32 : ISA_X86_64,
		.speculative = speculative,
	};

	return track_add_range(destination->track, destination->space, &range);
}

static struct bkt_error *end_transaction(struct pt_emitter *emitter, bool is_committed)
{
	size_t count = emitter->transaction.count;

	emitter->transaction.count = 0;
	for (size_t i = 0; i < count; i++)
		TRY(add_range(&emitter->destination, &emitter->transaction.items[i],
			      !is_committed));
	return NULL;
}

static struct bkt_error *locate(struct pt_emitter *emitter, struct origin origin)
{
	struct track *old = emitter->destination.track;

	emitter->origin = origin;
	TRY(emitter->host.locate(emitter->host.context, &origin, &emitter->destination));
	/* A thread that had paused here may be running on another CPU by now. */
	if (emitter->is_tracing && old != emitter->destination.track) {
		emitter->is_tracing = false;
		track_pause(old, PAUSE_FILTER, 0);
	}
	if (!emitter->owes_gap)
		return NULL;
	emitter->owes_gap = false;
	return track_add_gap(emitter->destination.track, GAP_LOST, 0, LOSS_TEXT);
}

struct bkt_error *pt_emitter_refresh(struct pt_emitter *emitter)
{
	struct origin origin = emitter->origin;

	if (!emitter->destination.track)
		return NULL;
	origin.is_ahead = true;
	return emitter->host.locate(emitter->host.context, &origin, &emitter->destination);
}

static bool must_wait(struct pt_emitter *emitter, uint64_t time)
{
	emitter->waits = time > emitter->horizon;
	emitter->waits_for = time;
	return emitter->waits;
}

/* Every thread that came to the CPU before END, while we could not follow it, has lost trace. */
static struct bkt_error *add_gaps_before(struct pt_emitter *emitter, struct origin end)
{
	const struct decoder_host *host = &emitter->host;

	if (!emitter->is_lost || !has_time(emitter) || !host->find_running || end.tid >= 0)
		return NULL;
	while (emitter->next_switch < end.time && !must_wait(emitter, emitter->next_switch))
		TRY(decoder_host_lose(host, end.cpu, &emitter->next_switch));
	return NULL;
}

struct bkt_error *pt_emitter_move(struct pt_emitter *emitter, struct origin origin)
{
	const struct destination *destination = &emitter->destination;

	TRY(add_gaps_before(emitter, origin));
	if (emitter->waits || must_wait(emitter, origin.time))
		return NULL;
	if (destination->track && origin.time >= emitter->origin.time &&
	    origin.time < destination->until && origin.cpu == emitter->origin.cpu &&
	    origin.tid == emitter->origin.tid) {
		emitter->origin = origin;
		return NULL;
	}
	TRY(locate(emitter, origin));
	emitter->next_switch = destination->until;
	return NULL;
}

struct bkt_error *pt_emitter_end(struct pt_emitter *emitter)
{
	struct origin end = emitter->origin;

	end.time = TIME_END;
	return add_gaps_before(emitter, end);
}

static struct bkt_error *add_error(struct track *track, const struct pt_item *item)
{
	switch (item->value) {
	case pte_bad_query:
	case pte_bad_retcomp:
	case pte_retstack_empty:
		return track_add_gap(track, GAP_INSN_OVERFLOW, item->address,
				     "the trace does not fit the code at 0x%" PRIx64,
				     item->address);
	case pte_bad_insn:
		return track_add_gap(track, GAP_UNKNOWN_CODE, item->address,
				     "libipt cannot decode the code after 0x%" PRIx64,
				     item->address);
	case pte_not_supported:
		return track_add_gap(track, GAP_UNKNOWN_CODE, 0, "16-bit code is not supported");
	default:
		return track_add_gap(track, GAP_BAD_TRACE, 0, "the trace is damaged: %s",
				     pt_errstr(item->value));
	}
}

static struct bkt_error *add_gap(const struct destination *destination, const struct pt_item *item)
{
	switch (item->kind) {
	case ITEM_OVERFLOW:
		return track_add_gap(destination->track, GAP_LOST, 0,
				     "the processor made trace faster than it could write it");
	case ITEM_MISSING_CODE:
		return track_add_missing_code(destination->track, destination->space,
					      item->address);
	case ITEM_GUEST:
		return track_add_gap(destination->track, GAP_NOT_TRACED, 0, GUEST_TEXT);
	case ITEM_LOST_CALLER:
		return track_add_gap(destination->track, GAP_UNKNOWN_CODE, item->address,
				     "the way on from 0x%" PRIx64
				     " depends on code that is missing",
				     item->address);
	case ITEM_ENDLESS_LOOP:
		return track_add_gap(destination->track, GAP_INSN_OVERFLOW, item->address,
				     "the trace goes on, but the code at 0x%" PRIx64
				     " loops for ever",
				     item->address);
	default:
		return add_error(destination->track, item);
	}
}

static struct bkt_error *add_event(struct pt_emitter *emitter, const struct pt_item *item)
{
	const struct destination *destination = &emitter->destination;
	struct mark mark = { .kind = MARK_NOTE, .text = "transaction aborted" };
	enum pause_cause cause = item->value;

	TRY(end_transaction(emitter, item->kind == ITEM_COMMIT));
	switch (item->kind) {
	case ITEM_COMMIT:
		return NULL;
	case ITEM_ABORT:
		return track_add_mark(destination->track, &mark);
	case ITEM_PAUSE:
		if (cause == PAUSE_KERNEL && emitter->settings->filtered)
			cause = PAUSE_FILTER;
		emitter->is_tracing = false;
		track_pause(destination->track, cause, item->address);
		return NULL;
	case ITEM_INTERRUPT:
		mark = (struct mark){ .kind = MARK_EXCEPTION,
				      .address = item->address,
				      .mapping =
					      space_mapping_at(destination->space, item->address),
				      .text = "interrupt" };
		return track_add_mark(destination->track, &mark);
	default:
		emitter->is_lost = true;
		emitter->is_tracing = false;
		return add_gap(destination, item);
	}
}

static bool is_filtered_out(const struct pt_settings *settings, uint64_t address)
{
	bool has_ranges = false;
	bool is_in_range = false;

	for (size_t i = 0; i < settings->filter_count; i++) {
		const struct pt_filter *filter = &settings->filters[i];
		bool is_within = address - filter->start < filter->size;

		if (filter->stops && is_within)
			return true;
		has_ranges |= !filter->stops;
		is_in_range |= is_within;
	}
	return has_ranges && !is_in_range;
}

/*
 * With erratum SKL014, nothing in the trace says that a direct branch left the filters, and libipt
 * goes on to the next branch that needs a packet. Its own workaround is of no use to us: with
 * end_on_jump, it stops at any direct branch within the filters too.
 */
static struct bkt_error *add_item(struct pt_emitter *emitter, const struct pt_item *item)
{
	if (item->kind != ITEM_RANGE) {
		emitter->was_inside = emitter->is_outside = false;
		return add_event(emitter, item);
	}
	if (is_filtered_out(emitter->settings, item->address))
		emitter->is_outside = emitter->was_inside;
	else
		emitter->was_inside = true;
	if (emitter->is_outside) {
		TRY(end_transaction(emitter, false));
		track_pause(emitter->destination.track, PAUSE_BRANCH, 0);
		return NULL;
	}
	emitter->is_lost = false;
	emitter->is_tracing = true;
	if (emitter->transaction.count &&
	    (!item->in_transaction || emitter->transaction.count == MAX_TRANSACTION_RANGES))
		TRY(end_transaction(emitter, false));
	if (item->in_transaction)
		return vector_push(&emitter->transaction, *item);
	return add_range(&emitter->destination, item, false);
}

static inline bool is_plain_range(const struct pt_item *item)
{
	return item->kind == ITEM_RANGE && !item->in_transaction;
}

/* libipt counts a block's instructions in 16 bits. */
static inline uint32_t shape_of(const struct pt_item *item)
{
	return item->value << 1 | item->is_32_bit;
}

static inline struct pt_memo_entry *memo_entry(struct pt_memo *memo, const struct pt_item *item)
{
	return &memo->entries[(item->address ^ item->address >> PT_MEMO_BITS) %
			      ARRAY_SIZE(memo->entries)];
}

/*
 * Adds the leading ITEMS whose run ids are in the memo; the item before them was a range too. The
 * last of consecutive ranges is left for track_add_range(), so that the track knows the thread's
 * PC.
 */
static struct bkt_error *add_known_ranges(struct pt_emitter *emitter, const struct pt_item *items,
					  size_t count, size_t *taken, uint64_t *weight)
{
	run_id ids[RUNS_AT_ONCE];
	uint64_t version = emitter->destination.version;
	uint64_t insns = 0;
	size_t known = 0;

	for (count = MIN(count, RUNS_AT_ONCE); known < count; known++) {
		const struct pt_item *item = &items[known];
		const struct pt_memo_entry *entry = memo_entry(emitter->memo, item);

		if (!is_plain_range(item) || entry->address != item->address ||
		    entry->shape != shape_of(item) || entry->version != version)
			break;
		ids[known] = entry->id;
		insns += item->value;
	}
	if (known && (known == count || !is_plain_range(&items[known])))
		insns -= items[--known].value;
	*taken += known;
	*weight += insns;
	return track_add_runs(emitter->destination.track, ids, known);
}

struct bkt_error *pt_emitter_add(struct pt_emitter *emitter, const struct pt_item *items,
				 size_t count, size_t *taken, uint64_t *weight)
{
	for (*taken = 0; *taken < count && items[*taken].kind != ITEM_TIME;) {
		const struct pt_item *item = &items[(*taken)++];

		TRY(add_item(emitter, item));
		*weight += pt_item_weight(item);

		run_id id = is_plain_range(item) ? track_last_run(emitter->destination.track) : 0;
		if (!id || emitter->is_outside)
			continue;
		*memo_entry(emitter->memo, item) =
			(struct pt_memo_entry){ item->address, emitter->destination.version,
						shape_of(item), id };
		TRY(add_known_ranges(emitter, item + 1, count - *taken, taken, weight));
	}
	return NULL;
}

struct bkt_error *pt_emitter_break(struct pt_emitter *emitter, enum capture_start start)
{
	struct track *track = emitter->destination.track;

	emitter->was_inside = emitter->is_outside = false;
	emitter->is_tracing = false;
	emitter->is_lost |= start == CAPTURE_AFTER_LOSS;
	if (!track) {
		emitter->owes_gap |= start == CAPTURE_AFTER_LOSS;
		return NULL;
	}
	TRY(end_transaction(emitter, false));
	if (start != CAPTURE_AFTER_LOSS) {
		track_pause(track, PAUSE_FILTER, 0);
		return NULL;
	}
	return track_add_gap(track, GAP_LOST, 0, LOSS_TEXT);
}

struct bkt_error *pt_emitter_finish(struct pt_emitter *emitter, struct origin last)
{
	return emitter->owes_gap ? locate(emitter, last) : end_transaction(emitter, false);
}

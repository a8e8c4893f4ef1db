#include "replay/decode/coresight/coresight_flow.h"

#include <inttypes.h>

enum {
	MAX_TRANSACTION_RANGES = 1 << 16,
	EXCEPTION_CALL = 2,
};

void flow_set_deinit(struct flow_set *set)
{
	vector_deinit(&set->guests);
}

void flow_set_begin_capture(struct flow_set *set, const struct capture *capture)
{
	uint64_t end = capture->origin.time;

	if (capture->start != CAPTURE_CONTINUES || end != set->origin.time)
		set->start = set->time = end - MIN(capture->duration, end);
	set->origin = capture->origin;
	set->located = NULL;
}

struct bkt_error *flow_set_lose(struct flow_set *set, const char *cause)
{
	vector_for_each(guest, &set->guests)
		track_pause(*guest, PAUSE_UNSEEN, 0);
	set->guests.count = 0;
	set->located = NULL;

	struct destination destination;
	struct origin origin = set->origin;
	origin.time = set->time;
	TRY(set->host.locate(set->host.context, &origin, &destination));
	return track_add_gap(destination.track, GAP_LOST, 0, "%s", cause);
}

void flow_init(struct flow *flow, struct flow_set *set, int32_t cpu)
{
	*flow = (struct flow){ .set = set, .cpu = cpu, .context_id = UNKNOWN_ID };
}

void flow_deinit(struct flow *flow)
{
	if (flow->set->latest == flow)
		flow->set->latest = flow->set->located = NULL;
	vector_deinit(&flow->transaction);
}

static void halt(struct flow *flow)
{
	if (flow->state == FLOW_RUNNING)
		track_pause(flow->track, PAUSE_UNSEEN, 0);
	flow->state = FLOW_STOPPED;
}

/* A context ID of 0 is the idle thread's. In user space it means that the kernel sets none. */
static bool names_thread(const struct flow *flow)
{
	return flow->context_id > 0 || (flow->context_id == 0 && flow->is_privileged);
}

static struct origin origin_of(const struct flow *flow)
{
	struct origin origin = flow->set->origin;

	/* A sink that CPUs share also gathers the trace of other CPUs than the capture's. */
	if (flow->cpu != UNKNOWN_ID && flow->cpu != origin.cpu) {
		if (origin.cpu != UNKNOWN_ID)
			origin.tid = UNKNOWN_ID;
		origin.cpu = flow->cpu;
	}
	if (names_thread(flow))
		origin.tid = flow->context_id;
	if (origin.tid == UNKNOWN_ID)
		return origin;
	if (origin.tid == flow->set->origin.tid)
		origin.time = flow->set->time;
	else
		origin.time = MIN(origin.time, MAX(flow->set->start, flow->time));
	return origin;
}

static struct bkt_error *add_guest(struct flow_set *set, struct track *track)
{
	vector_for_each(guest, &set->guests) {
		if (*guest == track)
			return NULL;
	}
	return vector_push(&set->guests, track);
}

struct bkt_error *flow_locate(struct flow *flow)
{
	struct flow_set *set = flow->set;
	struct origin origin = origin_of(flow);

	TRY(set->host.locate(set->host.context, &origin, &set->destination));
	set->code_version =
		set->destination.version ? set->destination.version : ~set->unversioned++;

	struct track *track = set->destination.track;
	if (track != flow->track) {
		halt(flow);
		flow->track = track;
		flow->context_changed = false;
	}
	if (set->latest && set->latest != flow && set->latest->track == track)
		halt(set->latest);
	set->latest = set->located = flow;
	return origin.tid == set->origin.tid ? NULL : add_guest(set, track);
}

static struct bkt_error *is_mapped_at_end(struct flow *flow, uint64_t address, bool *ret)
{
	struct flow_set *set = flow->set;
	struct origin end = origin_of(flow);
	struct destination destination;

	end.time = set->origin.time;
	end.is_ahead = true;
	TRY(set->host.locate(set->host.context, &end, &destination));
	*ret = space_find(destination.space, address) != NULL;
	return flow_locate(flow);
}

/* Whether the thread, going on at ADDRESS, has not yet come to the next change of its code. */
static struct bkt_error *is_before_change(struct flow *flow, uint64_t address, bool *ret)
{
	const struct destination *destination = &flow->set->destination;
	const struct mark *entry = flow->was_in_kernel ? &flow->kernel_entry : &flow->exception;
	bool after_call = entry->value == EXCEPTION_CALL;
	bool returns = flow->was_in_kernel ? entry->address == address
					   : track_awaits(flow->track, address);
	bool is_mapped_later = false;

	/* An exec never returns. Any other system call may have been the one that changed it. */
	*ret = returns && (destination->ends_in_exec || !after_call);
	if (*ret || !space_find(destination->space, address))
		return NULL;
	TRY(is_mapped_at_end(flow, address, &is_mapped_later));
	*ret = !is_mapped_later;
	return NULL;
}

/*
 * The trace has no timestamps, so the addresses that run are the only evidence of where in a
 * capture the code changed.
 */
static struct bkt_error *pass_changes(struct flow *flow, uint64_t address)
{
	struct flow_set *set = flow->set;
	const struct mark guess = {
		.kind = MARK_NOTE,
		.text = "code was replaced from here to the end of the time slice; "
			"the newer code is shown",
	};
	bool guessed = false;

	if (origin_of(flow).time == set->origin.time)
		return NULL;
	TRY(flow_enter(flow));
	while (set->destination.until <= set->origin.time &&
	       set->destination.until > origin_of(flow).time) {
		bool is_before = false;

		TRY(is_before_change(flow, address, &is_before));
		if (is_before)
			break;
		guessed = !set->destination.ends_in_exec;
		if (origin_of(flow).tid == set->origin.tid)
			set->time = set->destination.until;
		else
			flow->time = set->destination.until;
		TRY(flow_locate(flow));
	}
	return guessed && track_thread(flow->track) ? track_add_mark(flow->track, &guess) : NULL;
}

/* The kernel's code is the same in all programs, so only a return from it tells anything. */
struct bkt_error *flow_expect(struct flow *flow, uint64_t address)
{
	if (!is_kernel_address(address) && (flow->state != FLOW_RUNNING || flow->was_in_kernel))
		TRY(pass_changes(flow, address));
	flow->was_in_kernel = is_kernel_address(address);
	return NULL;
}

size_t flow_read_code(const struct flow *flow, uint64_t address, void *buffer, size_t size)
{
	return track_read_code(flow->track, flow->set->destination.space, address, buffer, size);
}

static struct bkt_error *note_context(struct flow *flow)
{
	char text[sizeof("context ID 0x12345678")];

	snprintf(text, sizeof(text), "context ID 0x%x", (uint32_t)flow->context_id);
	return track_add_mark(flow->track, &(struct mark){ .kind = MARK_NOTE, .text = text });
}

/* Before a thread's first instruction there is no gap: its history just begins later. */
static struct bkt_error *note_late_beginning(struct flow *flow)
{
	if (!flow->began_late)
		return NULL;
	flow->began_late = false;
	TRY(flow_enter(flow));
	if (!track_thread(flow->track))
		return NULL;
	return flow_add_gap(flow, GAP_LOST, 0, "trace before a sync point cannot be decoded");
}

/* Writes what had to wait until the processor was seen to run on. */
static struct bkt_error *resume(struct flow *flow)
{
	TRY(flow_enter(flow));
	TRY(note_late_beginning(flow));
	if (flow->state == FLOW_IN_EXCEPTION) {
		flow->exception.mapping =
			space_mapping_at(flow->set->destination.space, flow->exception.address);
		TRY(track_add_mark(flow->track, &flow->exception));
	}
	if (flow->context_changed)
		TRY(note_context(flow));
	flow->set->lacks_context_ids |= !names_thread(flow);
	flow->context_changed = false;
	flow->state = FLOW_RUNNING;
	return NULL;
}

struct bkt_error *flow_add_range(struct flow *flow, const struct insn_range *range)
{
	if (flow->state != FLOW_RUNNING || flow->set->located != flow)
		TRY(resume(flow));
	if (!flow->in_transaction)
		return track_add_range(flow->track, flow->set->destination.space, range);

	TRY(vector_push(&flow->transaction, *range));
	if (flow->transaction.count < MAX_TRANSACTION_RANGES)
		return NULL;
	return flow_end_transaction(flow, false);
}

struct bkt_error *flow_add_missing_code(struct flow *flow, uint64_t address)
{
	TRY(flow_end_transaction(flow, false));
	TRY(flow_enter(flow));
	flow->began_late = false;
	flow->state = FLOW_STOPPED;
	return track_add_missing_code(flow->track, flow->set->destination.space, address);
}

struct bkt_error *flow_add_mismatch(struct flow *flow, uint64_t address)
{
	char cause[sizeof("the trace does not fit the code at 0x1234567812345678")];

	snprintf(cause, sizeof(cause), "the trace does not fit the code at 0x%" PRIx64, address);
	if (!flow->set->told_of_mismatch)
		observer_notice(flow->set->observer,
				"%s: if that is not the code that ran, the history near such gaps "
				"is wrong",
				cause);
	flow->set->told_of_mismatch = true;
	return flow_add_gap(flow, GAP_INSN_OVERFLOW, address, cause);
}

struct bkt_error *flow_add_gap(struct flow *flow, enum gap_reason reason, uint64_t address,
			       const char *cause)
{
	TRY(flow_end_transaction(flow, false));
	TRY(flow_enter(flow));
	flow->state = FLOW_STOPPED;
	return track_add_gap(flow->track, reason, address, "%s", cause);
}

struct bkt_error *flow_add_exception(struct flow *flow, uint32_t number, uint64_t return_address)
{
	TRY(flow_end_transaction(flow, false));
	TRY(flow_enter(flow));

	/* A handler can itself be interrupted before its first instruction. */
	if (flow->state == FLOW_IN_EXCEPTION && flow->exception.address != return_address)
		TRY(resume(flow));

	/* If nothing ran since the last exception, the earlier return address still holds. */
	if (flow->state == FLOW_RUNNING && return_address)
		track_pause(flow->track, flow->is_privileged ? PAUSE_FILTER : PAUSE_KERNEL,
			    return_address);
	else
		halt(flow);
	flow->state = FLOW_IN_EXCEPTION;
	flow->exception = (struct mark){
		.kind = MARK_EXCEPTION,
		.value = (int32_t)number,
		.address = return_address,
	};
	if (!is_kernel_address(return_address))
		flow->kernel_entry = flow->exception;
	return NULL;
}

struct bkt_error *flow_set_context_id(struct flow *flow, uint32_t context_id)
{
	if (flow->context_id == (int32_t)context_id)
		return NULL;

	TRY(flow_end_transaction(flow, false));
	flow->context_changed = flow->context_id != UNKNOWN_ID;
	flow->context_id = (int32_t)context_id;
	flow->time = 0;
	flow->set->located = NULL;
	return NULL;
}

void flow_begin_transaction(struct flow *flow)
{
	flow->in_transaction = true;
}

struct bkt_error *flow_end_transaction(struct flow *flow, bool aborted)
{
	if (!flow->in_transaction)
		return NULL;

	flow->in_transaction = false;
	TRY(flow_enter(flow));
	vector_for_each(range, &flow->transaction) {
		range->speculative = aborted;
		TRY(track_add_range(flow->track, flow->set->destination.space, range));
	}
	flow->transaction.count = 0;
	return NULL;
}

struct bkt_error *flow_stop(struct flow *flow)
{
	TRY(flow_end_transaction(flow, false));
	halt(flow);
	return NULL;
}

struct bkt_error *flow_reset(struct flow *flow)
{
	TRY(flow_stop(flow));
	TRY(note_late_beginning(flow));
	flow->exception.value = 0;
	flow->was_in_kernel = false;
	flow->time = 0;
	flow->context_id = UNKNOWN_ID;
	flow->context_changed = false;
	flow->set->located = NULL;
	return NULL;
}

#include "replay/trace_limit.h"

#include <inttypes.h>

#include "replay/history/store/reclaim.h"
#include "replay/history/store/store.h"
#include "replay/image/unused.h"
#include "replay/values/values.h"

/* Any program may have this much code, however low the limit. */
#define LEAST_CODE_SHARE (32 * MIB)
/* Less is not worth stopping the program for. */
#define LEAST_CODE_TO_RECLAIM (8 * MIB)

enum {
	/* A thread without its chunks, but with its stacks and lists. */
	THREAD_SIZE = sizeof(struct trace_thread) + sizeof(struct history) + 256,
	/* Code is measured again after so many new runs; a mapping counts as several. */
	RUNS_BETWEEN_MEASURES = 4096,
	RUNS_PER_MAPPING = 256,
	/* Reclaiming reads all chunks, so the code must have grown by this fraction of them. */
	CHUNK_BYTES_PER_CODE_BYTE = 4,
	/* One part in this many of the limit is left for what runs until a window can move. */
	SPARE_MEMORY_SHARE = 4,
	/* One ended thread's timestamps may take one part in this many of the limit. */
	TIMESTAMP_SHARE = 64,
};

static uint64_t code_share(const struct trace *trace)
{
	uint64_t limit = trace->store->memory_limit;

	return limit ? MAX(limit / 2, LEAST_CODE_SHARE) : UINT64_MAX;
}

/* Those of a running thread do not count, as its ring does not. */
static uint64_t retired_timestamps_size(const struct trace *trace)
{
	uint64_t count = 0;

	vector_for_each(thread, &trace->usage.retired)
		count += history_timestamps((*thread)->history)->list.count;
	return count * sizeof(struct timestamp);
}

static struct bkt_error *charge_overhead(struct trace *trace)
{
	struct history_store *store = trace->store;

	/* Counting takes time for each thread, so a size that is too small to matter is trusted. */
	if (trace->usage.timestamps_size > (store->memory_limit ?: UINT64_MAX) / TIMESTAMP_SHARE)
		trace->usage.timestamps_size = retired_timestamps_size(trace);
	store->overhead = MIN(trace->usage.code, store->memory_limit / 2) +
			  trace->threads.count * THREAD_SIZE + trace->usage.timestamps_size;
	return store_enforce_limit(store);
}

void trace_set_memory_limit(struct trace *trace, uint64_t bytes)
{
	trace->store->memory_limit = bytes;
	trace->store->told_of_limit = false;
	/* If it fails, the next chunk tries again. */
	error_free(charge_overhead(trace));
}

struct bkt_error *trace_retire_thread(struct trace *trace, struct trace_thread *thread)
{
	struct history *history = thread->history;
	uint64_t share = (trace->store->memory_limit ?: UINT64_MAX) / TIMESTAMP_SHARE;

	timestamps_thin(&history->timestamps, share / sizeof(struct timestamp), history->first);
	TRY(history_compact(history));
	TRY(vector_push(&trace->usage.retired, thread));
	trace->usage.timestamps_size += history->timestamps.list.count * sizeof(struct timestamp);
	return charge_overhead(trace);
}

static void announce_dropping(struct trace *trace, bool is_for_memory)
{
	if (trace->usage.told_of_threads)
		return;
	trace->usage.told_of_threads = true;
	if (is_for_memory)
		observer_notice(trace->observer, "The memory limit has been reached; the threads "
						 "that ended first are being dropped.");
	else
		observer_notice(trace->observer,
				"More than %d threads have ended; those that ended first are being "
				"dropped.",
				MAX_ENDED_THREADS);
}

static bool ended_before_window(const struct trace *trace, const struct trace_thread *thread)
{
	return trace->values && values_window(trace->values) &&
	       !values_has_thread(trace->values, thread->id);
}

struct bkt_error *trace_drop_threads(struct trace *trace, bool keeps_all)
{
	const struct chunk_sink *sink = &trace->store->sink;

	while (trace->usage.retired.count) {
		struct trace_thread *thread = trace->usage.retired.items[0];
		struct history *history = thread->history;
		bool is_emptied =
			history->loss == HISTORY_MEMORY_LIMIT && !history_open_index(history);
		bool is_unwanted = ended_before_window(trace, thread);

		if (!is_emptied && !is_unwanted && trace->usage.retired.count <= MAX_ENDED_THREADS)
			break;
		if (!is_unwanted &&
		    (!sink->take_rest || !sink->take_rest(sink->context, history))) {
			if (keeps_all && !is_emptied)
				break;
			announce_dropping(trace, is_emptied);
		}
		vector_remove(&trace->usage.retired, 0, 1);
		TRY(trace_drop_thread(trace, thread));
		TRY(charge_overhead(trace));
	}
	return NULL;
}

struct bkt_error *trace_cut_to_values(struct trace *trace)
{
	const struct checkpoint *base = NULL;

	TRY(values_checkpoint(trace->values, 0, &base));
	vector_for_each(each, &trace->threads) {
		const struct trace_thread *thread = *each;
		size_t index = vector_partition(known, &base->threads, known->id < thread->id);

		if (index < base->threads.count && base->threads.items[index].id == thread->id)
			TRY(history_drop_before(thread->history,
						base->threads.items[index].number));
		else if (!values_has_thread(trace->values, thread->id))
			TRY(history_drop_before(thread->history, UINT64_MAX));
	}
	return NULL;
}

/* Values are of no use without their history, so they must go before the memory limit takes that.
 */
static bool is_short_of_memory(struct trace *trace)
{
	struct history_store *store = trace->store;
	uint64_t room = store->memory_limit - MIN(store->memory_limit, store->overhead);

	if (!store->memory_limit || store->memory_used <= room - room / SPARE_MEMORY_SHARE ||
	    !values_window(trace->values) || values_checkpoint_count(trace->values) <= 2)
		return false;
	if (!store->told_of_limit)
		observer_notice(
			trace->observer,
			"The history is near its memory limit of %" PRIu64
			" bytes, so the window holds fewer instructions than were asked for.",
			store->memory_limit);
	store->told_of_limit = true;
	return true;
}

struct bkt_error *trace_move_window(struct trace *trace)
{
	while (values_window_start(trace->values) || is_short_of_memory(trace)) {
		TRY(values_drop_first_interval(trace->values));
		TRY(trace_cut_to_values(trace));
	}
	return NULL;
}

/* What stays even if all histories are dropped. */
static uint64_t lasting_size(const struct trace *trace)
{
	const struct chunk_sink *sink = &trace->store->sink;

	return image_table_size(trace->image) + (sink->size ? sink->size(sink->context) : 0);
}

static uint64_t growth(const struct trace *trace)
{
	return trace->runs->added + image_mapping_count(trace->image) * RUNS_PER_MAPPING +
	       trace->store->sink.records;
}

static void measure_code(struct trace *trace)
{
	trace->usage.measured_at = growth(trace);
	trace->usage.code = lasting_size(trace) + run_table_size(trace->runs) +
			    image_unmapped_size(trace->image, &trace->space);
}

/* A file has the first meaning of each id for good. */
static bool is_streamed(const struct trace *trace)
{
	return trace->store->file >= 0;
}

bool trace_has_much_code(struct trace *trace, bool can_free)
{
	struct trace_usage *usage = &trace->usage;

	if (growth(trace) - usage->measured_at >= RUNS_BETWEEN_MEASURES) {
		measure_code(trace);
		/* If it fails, the next chunk tries again. */
		error_free(charge_overhead(trace));
	}
	if (usage->code > code_share(trace))
		return true;

	uint64_t worthwhile = MAX(MAX(usage->kept_code, LEAST_CODE_TO_RECLAIM),
				  trace->store->memory_used / CHUNK_BYTES_PER_CODE_BYTE);
	return can_free && !is_streamed(trace) && usage->code > usage->kept_code + worthwhile;
}

static struct bkt_error *free_unused_code(struct trace *trace)
{
	run_id end = run_table_end(trace->runs);
	AUTO_FREE bool *runs = calloc(end, sizeof(*runs));
	AUTO_FREE bool *mappings = calloc(image_mapping_count(trace->image), sizeof(*mappings));

	if (!runs || !mappings)
		return error_no_memory();
	vector_for_each(thread, &trace->threads)
		TRY(history_mark_runs((*thread)->history, runs));
	TRY(store_sweep_runs(trace->store, runs));

	for (run_id id = 1; id < end; id++)
		mappings[trace->runs->details.items[id].mapping] = true;
	vector_for_each(range, &trace->space.ranges)
		mappings[range->mapping] = true;
	mappings[trace->program] = true;
	image_release_unused(trace->image, mappings);
	measure_code(trace);
	return NULL;
}

/* Code that old history refers to can go only with that history. */
static struct bkt_error *make_room(struct trace *trace)
{
	struct history_store *store = trace->store;
	/* Some of the share is left free, or the next few runs would bring us back here. */
	uint64_t goal = code_share(trace) - code_share(trace) / 4;

	TRY(store_finish_packing(store));
	TRY(free_unused_code(trace));
	while (trace->usage.code > goal && lasting_size(trace) < goal && store->memory_used) {
		TRY(store_drop_down_to(store, store->memory_used / 2));
		TRY(free_unused_code(trace));
	}
	return NULL;
}

struct bkt_error *trace_reclaim_code(struct trace *trace, bool can_free)
{
	if (can_free && !is_streamed(trace))
		TRY(make_room(trace));
	trace->usage.kept_code = trace->usage.code;
	if (trace->usage.code <= code_share(trace))
		return charge_overhead(trace);
	return error_new(BKT_ERROR_INVALID,
			 "the code that has run takes more than %" PRIu64
			 " MiB, which is its share of the memory limit",
			 code_share(trace) / MIB);
}

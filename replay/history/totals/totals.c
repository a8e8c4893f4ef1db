/* Whole chunks are added up side by side on two threads. The others are walked, in their turn. */
#include "replay/history/totals/totals.h"

#include "replay/base/work_queue.h"
#include "replay/history/query/cursor_private.h"
#include "replay/history/query/walk.h"
#include "replay/history/totals/chunk_tally.h"

enum {
	WAKE_BACKLOG = 4,
};

struct tally_job {
	const struct chunk_header *header;
	byte_vector bytes; /* Empty if the chunk has to be walked. */
	uint32_t filter_size;

	struct bkt_error *error;
	uint64_t earlier_insns; /* Of the segment that began before the chunk. */
	function_id last_function;
};

struct adder {
	struct chunk_tally tally;
	struct function_total *totals; /* By function. */
};

struct summary {
	struct history *history;
	uint64_t first;
	uint64_t last;
	struct adder adders[2]; /* Ours, and the worker's. */
	struct tally_job jobs[MAX_WORK_QUEUE_SIZE];
	struct work_queue queue;

	function_id function;     /* Of the last segment so far, or EARLIER_FUNCTION. */
	uint64_t earlier_segment; /* The one that runs into the chunk that is being walked. */
};

static void summary_deinit(struct summary *summary)
{
	work_queue_deinit(&summary->queue);
	for (size_t i = 0; i < ARRAY_SIZE(summary->jobs); i++) {
		vector_deinit(&summary->jobs[i].bytes);
		error_free(summary->jobs[i].error);
	}
	for (size_t i = 0; i < ARRAY_SIZE(summary->adders); i++) {
		chunk_tally_deinit(&summary->adders[i].tally);
		free(summary->adders[i].totals);
	}
}

static void run_job(void *context, size_t slot, bool is_worker)
{
	struct summary *summary = context;
	struct tally_job *job = &summary->jobs[slot];
	struct adder *adder = &summary->adders[is_worker];
	struct packed_chunk packed = { job->bytes.items, job->filter_size,
				       (uint32_t)job->bytes.count };

	if (!packed.size)
		return;
	job->error = chunk_tally(&adder->tally, summary->history->store->runs, job->header, packed);
	if (job->error)
		return;

	uint64_t earlier_insns = 0;

	vector_for_each(step, &adder->tally.steps) {
		uint64_t insns = (uint64_t)step->times * step->insns;

		if (step->function == EARLIER_FUNCTION) {
			earlier_insns += insns;
		} else {
			adder->totals[step->function].insns += insns;
			adder->totals[step->function].calls +=
				(uint64_t)step->times * step->is_call;
		}
	}
	job->earlier_insns = earlier_insns;
	job->last_function = adder->tally.last_function;
}

static struct bkt_error *add_segment(void *context, const struct segment *segment)
{
	struct summary *summary = context;
	bool goes_on = segment->number == summary->earlier_segment &&
		       summary->function != EARLIER_FUNCTION;

	if (segment->entry == SEGMENT_GAP) {
		summary->function = EARLIER_FUNCTION;
		return NULL;
	}
	if (!goes_on)
		summary->function = segment->function;

	struct function_total *total = &summary->adders->totals[summary->function];

	total->insns += segment->last - segment->first + 1;
	total->calls += segment_is_call(segment);
	return NULL;
}

static struct bkt_error *finish_oldest(struct summary *summary)
{
	work_queue_oldest_is_done(&summary->queue, true);

	struct tally_job *job = &summary->jobs[work_queue_slot(&summary->queue, 0)];
	const struct chunk_header *header = job->header;
	struct segment_visitor visitor = { .segment = add_segment, .context = summary };

	work_queue_release_oldest(&summary->queue);
	/* Walking finds damage again, and notes it. */
	if (job->error || !job->bytes.count) {
		error_free(TAKE(job->error));
		summary->earlier_segment = header->segments_before;
		return history_walk(summary->history, MAX(summary->first, header->first),
				    MIN(summary->last, header->first + header->insns - 1), &visitor,
				    NULL);
	}
	if (summary->function == EARLIER_FUNCTION)
		summary->function =
			run_table_function(summary->history->store->runs, header->previous);
	summary->adders->totals[summary->function].insns += job->earlier_insns;
	if (job->last_function != EARLIER_FUNCTION)
		summary->function = job->last_function;
	return NULL;
}

static struct bkt_error *submit(struct summary *summary, size_t index)
{
	struct history_store *store = summary->history->store;
	struct chunk *chunk = history_chunk(summary->history, index);
	struct packed_chunk packed = { 0 };

	if (work_queue_backlog(&summary->queue) == ARRAY_SIZE(summary->jobs))
		TRY(finish_oldest(summary));
	if (chunk && !chunk->header.gaps &&
	    chunk_lies_within(&chunk->header, summary->first, summary->last))
		TRY(store_note_damage(store, chunk,
				      store_read_packed(store, chunk, false, &packed)));

	struct tally_job *job = &summary->jobs[work_queue_next_slot(&summary->queue)];

	job->header = history_header(summary->history, index);
	job->filter_size = packed.filter_size;
	job->bytes.count = 0;
	if (packed.bytes && !chunk->damaged)
		TRY(vector_append(&job->bytes, packed.bytes, packed.size));
	if (work_queue_submit(&summary->queue) >= WAKE_BACKLOG)
		work_queue_wake_worker(&summary->queue);
	return NULL;
}

static struct bkt_error *add_chunks(struct summary *summary, const struct observer *observer)
{
	struct history *history = summary->history;

	for (size_t index = history_find_chunk(history, summary->first);
	     index <= history_open_index(history); index++) {
		const struct chunk_header *header = history_header(history, index);

		if (header->first > summary->last)
			break;
		if (header->insns)
			TRY(submit(summary, index));
		TRY(observer_progress(observer, "Reading the history", index,
				      history_end_index(history)));
	}
	while (work_queue_backlog(&summary->queue))
		TRY(finish_oldest(summary));
	return NULL;
}

static int compare_totals(const void *left, const void *right)
{
	const struct function_total *a = left;
	const struct function_total *b = right;

	return compare_numbers(b->insns, a->insns) ?: compare_numbers(a->function, b->function);
}

struct bkt_error *history_summarise(struct history *history, uint64_t first, uint64_t last,
				    const struct observer *observer, function_total_vector *totals)
{
	size_t count = image_function_count(history->store->runs->image);
	CLEANUP(summary_deinit)
	struct summary summary = { history, MAX(first, history->first), last,
				   .function = EARLIER_FUNCTION };

	work_queue_init(&summary.queue, ARRAY_SIZE(summary.jobs), run_job, &summary);

	struct function_total *ours = summary.adders[0].totals = calloc(count, sizeof(*ours));
	struct function_total *workers = summary.adders[1].totals = calloc(count, sizeof(*workers));

	if (!ours || !workers)
		return error_no_memory();
	vector_for_each(total, totals)
		ours[total->function] = *total;
	TRY(add_chunks(&summary, observer));

	totals->count = 0;
	for (function_id id = 0; id < count; id++) {
		struct function_total total = { id, ours[id].calls + workers[id].calls,
						ours[id].insns + workers[id].insns };

		if (total.insns)
			TRY(vector_push(totals, total));
	}
	vector_sort(totals, compare_totals);
	return NULL;
}

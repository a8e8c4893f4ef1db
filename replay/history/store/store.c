#include "replay/history/store/store.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>

#include "replay/base/checksum.h"

struct bkt_error *store_create(struct run_table *runs, const struct observer *observer,
			       struct history_store **ret)
{
	struct history_store *store = calloc(1, sizeof(*store));
	if (!store)
		return error_no_memory();

	store->runs = runs;
	store->observer = observer;
	store->file = -1;
	packer_init(&store->packer);
	TAILQ_INIT(&store->in_memory);
	*ret = store;
	return NULL;
}

void store_destroy(struct history_store *store)
{
	if (!store)
		return;
	packer_deinit(&store->packer);
	chunk_codec_deinit(&store->codec);
	for (size_t i = 0; i < CACHED_VIEWS; i++) {
		view_deinit(&store->views[i].view);
		chunk_buffer_deinit(&store->views[i].buffer);
	}
	if (store->file >= 0)
		close(store->file);
	vector_deinit(&store->file_bytes);
	vector_deinit(&store->scratch_ids);
	suspended_calls_deinit(&store->suspended_calls);
	for (size_t i = 0; i < MATCHERS; i++)
		matcher_destroy(store->leases[i].matcher);
	free(store);
}

static uint64_t memory_cost(const struct chunk *chunk)
{
	return sizeof(*chunk) + chunk->packed.size;
}

static void release_bytes(struct history_store *store, struct chunk *chunk)
{
	if (!chunk->packed.bytes)
		return;
	assert(store->memory_used >= memory_cost(chunk));
	TAILQ_REMOVE(&store->in_memory, chunk, by_age);
	store->memory_used -= memory_cost(chunk);
	free(TAKE(chunk->packed.bytes));
}

void store_offer_to_sink(struct history_store *store, struct chunk *chunk)
{
	if (store->sink.take)
		store->sink.take(store->sink.context, chunk);
	if (chunk->file_offset)
		release_bytes(store, chunk);
}

static struct bkt_error *accept_job(struct history_store *store, struct pack_job *job)
{
	struct chunk *chunk = job->owner;
	struct packed_chunk packed = job->output;

	job->output.bytes = NULL;
	if (!chunk) {
		free(packed.bytes);
		return TAKE(job->error);
	}
	assert(chunk->packing);
	chunk->packing = false;
	if (job->error) {
		chunk->damaged = true;
		return TAKE(job->error);
	}
	chunk->packed = packed;
	chunk->history->stored_bytes += packed.size;
	chunk->history->stats_are_fresh = false;
	store->memory_used += memory_cost(chunk);
	TAILQ_INSERT_TAIL(&store->in_memory, chunk, by_age);
	store_offer_to_sink(store, chunk);
	return NULL;
}

static struct bkt_error *collect(struct history_store *store, bool wait)
{
	struct pack_job *job;

	while ((job = packer_collect(&store->packer, wait)))
		TRY(accept_job(store, job));
	return NULL;
}

struct bkt_error *store_finish_packing(struct history_store *store)
{
	return collect(store, true);
}

static void swap_words(u32_vector *full, u32_vector *spare)
{
	u32_vector taken = *full;

	*full = *spare;
	full->count = 0;
	*spare = taken;
}

static struct bkt_error *hand_over_ids(struct history *history, struct pack_job *job)
{
	job->has_repeats = history->lease;
	if (!job->has_repeats) {
		swap_words(&history->ids, &job->input.ids);
		return NULL;
	}

	const struct repeats *repeats = matcher_repeats(history->lease->matcher);
	job->repeats.list.count = 0;
	job->repeats.literals.count = 0;
	TRY(vector_append(&job->repeats.list, repeats->list.items, repeats->list.count));
	return vector_append(&job->repeats.literals, repeats->literals.items,
			     repeats->literals.count);
}

/*
 * Whether compression would take its time from the program. That needs a core, and so does a reader
 * that is behind. Room counts for more where chunks stay in memory.
 */
static bool must_hurry(const struct history_store *store)
{
	size_t needed = store->has_time_to_spare ? 2 : 3;

	return store->sink.take && store->cores && store->cores < needed;
}

struct bkt_error *store_submit(struct history_store *store, struct chunk *chunk)
{
	struct history *history = chunk->history;
	const struct chunk_header *header = &chunk->header;

	TRY(collect(store, false));
	if (!packer_next_job(&store->packer))
		TRY(accept_job(store, packer_collect(&store->packer, true)));

	struct pack_job *job = packer_next_job(&store->packer);
	assert(header->kept_from < header->depth && header->depth == history->entry_stack.count);
	job->input.activations.count = 0;
	TRY(vector_append(&job->input.activations, history->entry_stack.items + header->kept_from,
			  header->depth - header->kept_from));
	TRY(hand_over_ids(history, job));
	swap_words(&history->corrections, &job->input.corrections);
	job->owner = chunk;
	job->header = *header;
	job->is_hurried = must_hurry(store);
	chunk->packing = true;
	packer_submit(&store->packer, !store->has_time_to_spare && store->cores != 1);
	return NULL;
}

struct bkt_error *store_drop_down_to(struct history_store *store, uint64_t bytes)
{
	while (store->memory_used > bytes) {
		if (!store->told_of_limit)
			observer_notice(store->observer,
					"The history has reached its memory limit of %" PRIu64
					" bytes; the oldest instructions are being dropped.",
					store->memory_limit);
		store->told_of_limit = true;
		TRY(history_drop_oldest(TAILQ_FIRST(&store->in_memory)->history,
					HISTORY_MEMORY_LIMIT));
	}
	return NULL;
}

struct bkt_error *store_enforce_limit(struct history_store *store)
{
	uint64_t limit = store->memory_limit;

	return limit ? store_drop_down_to(store, limit - MIN(limit, store->overhead)) : NULL;
}

void store_free_chunk(struct history_store *store, struct chunk *chunk)
{
	if (!chunk)
		return;
	for (size_t i = 0; chunk->packing && i < PACKER_QUEUE_SIZE; i++) {
		if (store->packer.jobs[i].owner == chunk)
			store->packer.jobs[i].owner = NULL;
	}
	chunk->history->stored_bytes -= chunk->packed.size;
	store_forget_view(store, &chunk->header);
	release_bytes(store, chunk);
	free(chunk);
}

struct bkt_error *store_read_packed(struct history_store *store, struct chunk *chunk,
				    bool filter_only, struct packed_chunk *ret)
{
	while (chunk->packing)
		TRY(accept_job(store, packer_collect(&store->packer, true)));
	if (chunk->damaged)
		return chunk_damaged();
	*ret = chunk->packed;
	if (ret->bytes)
		return NULL;

	size_t size = filter_only ? ret->filter_size : ret->size;
	TRY(vector_reserve(&store->file_bytes, size));
	ret->bytes = store->file_bytes.items;
	if (TEMP_FAILURE_RETRY(pread(store->file, ret->bytes, size, (off_t)chunk->file_offset)) !=
	    (ssize_t)size)
		return chunk_damaged();
	if (!filter_only && checksum_of(ret->bytes, size) != chunk->checksum)
		return chunk_damaged();
	return NULL;
}

struct bkt_error *store_unpack(struct history_store *store, struct chunk *chunk,
			       struct chunk_buffer *ret)
{
	struct packed_chunk packed = { 0 };

	TRY(store_read_packed(store, chunk, false, &packed));
	return chunk_unpack(&store->codec, &chunk->header, packed, run_table_end(store->runs), ret);
}

struct bkt_error *store_note_damage(struct history_store *store, struct chunk *chunk,
				    struct bkt_error *error)
{
	if (!error || error->code != BKT_ERROR_BAD_DATA)
		return error;
	error_free(error);
	if (!chunk->damaged && chunk->header.insns)
		observer_notice(
			store->observer,
			"The recording is damaged at offset %" PRIu64 ": instructions %" PRIu64
			" to %" PRIu64 " of thread %" PRIu32 " show as a gap.",
			chunk->file_offset, chunk->header.first,
			chunk->header.first + chunk->header.insns - 1, chunk->history->thread_id);
	chunk->damaged = true;
	chunk->history->stats_are_fresh = false;
	return NULL;
}

struct cached_view *store_cached_view(struct history_store *store, const struct chunk_header *key)
{
	struct cached_view *cached = &store->views[0];

	for (size_t i = 1; i < CACHED_VIEWS && cached->key != key; i++) {
		if (store->views[i].key == key || store->views[i].last_use < cached->last_use)
			cached = &store->views[i];
	}
	if (cached->key != key) {
		cached->key = key;
		view_reset(&cached->view);
	}
	cached->last_use = ++store->clock;
	return cached;
}

bool store_has_view(const struct history_store *store, const struct chunk_header *key)
{
	for (size_t i = 0; i < CACHED_VIEWS; i++) {
		if (store->views[i].key == key)
			return true;
	}
	return false;
}

void store_forget_view(struct history_store *store, const struct chunk_header *key)
{
	for (size_t i = 0; i < CACHED_VIEWS; i++) {
		if (store->views[i].key == key) {
			store->views[i].key = NULL;
			store->views[i].last_use = 0;
		}
	}
}

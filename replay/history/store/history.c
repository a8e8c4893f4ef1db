/* Creating a history; opening, sealing and dropping its chunks; its statistics. */
#include "replay/history/store/store.h"

#include <assert.h>

#include "replay/base/helper_thread.h"

enum {
	/* Kept below those that a chunk touches, so that most backtraces need no other chunk. */
	SPARE_ACTIVATIONS = 64,
	/* So many stay though they are out of date, for history_set_first_callers(). */
	SPARE_LATE_CALLERS = 64,
};

static void free_chunks(struct history *history)
{
	for (size_t i = 0; i < history_open_index(history); i++)
		store_free_chunk(history->store, history_chunk(history, i));
	store_free_chunk(history->store, TAKE(history->saved_end));
	vector_deinit(&history->chunks);
	history->dropped_chunks = 0;
	vector_deinit(&history->base);
	vector_deinit(&history->late_callers);
	timestamps_deinit(&history->timestamps);
	store_forget_view(history->store, &history->open);
	store_forget_view(history->store, &history->end);
	history_release_matcher(history);
}

static void start_numbering(struct history *history)
{
	resolver_reset(&history->resolver);
	history->entry_stack.items[0] = history->resolver.stack.items[0];
	history->entry_stack.count = 1;
	history->open = (struct chunk_header){ .first = 1, .depth = 1 };
	history->ids.count = 0;
	history->last_id = 0;
	history->corrections.count = 0;
	history->corrected_index = 0;
	history->lowest_depth = 1;
	history->lowest_depth_before = 1;
	history->first = 1;
	history->next = 0;
	history->end_is_resolved = false;
	history->stats_are_fresh = false;
}

struct bkt_error *history_create(struct history_store *store, struct history **ret)
{
	struct history *history = calloc(1, sizeof(*history));
	if (!history)
		return error_no_memory();
	history->store = store;

	struct bkt_error *error =
		resolver_init(&history->resolver, store->runs, &store->suspended_calls);
	if (!error)
		error = vector_reserve(&history->entry_stack, 1);
	if (error) {
		history_destroy(history);
		return error;
	}
	start_numbering(history);
	*ret = history;
	return NULL;
}

void history_destroy(struct history *history)
{
	if (!history)
		return;
	free_chunks(history);
	resolver_deinit(&history->resolver);
	vector_deinit(&history->ids);
	vector_deinit(&history->corrections);
	vector_deinit(&history->entry_stack);
	vector_deinit(&history->end_corrections);
	free(history);
}

void history_restart(struct history *history)
{
	history->store->suspended_calls.is_incomplete = true;
	free_chunks(history);
	start_numbering(history);
	history->generation++;
	history->loss = HISTORY_OVERFLOWED;
}

uint32_t history_kept_from(uint32_t depth, uint32_t lowest_depth)
{
	uint32_t lowest = MIN(depth, lowest_depth);

	return lowest - MIN(lowest, SPARE_ACTIVATIONS);
}

/* The entry stack has room. */
static void open_next_chunk(struct history *history)
{
	const struct resolver *resolver = &history->resolver;
	uint32_t depth = (uint32_t)resolver->stack.count;
	uint32_t unchanged = history->lowest_depth;

	assert(unchanged <= depth && unchanged <= history->entry_stack.count);
	memcpy(history->entry_stack.items + unchanged, resolver->stack.items + unchanged,
	       (depth - unchanged) * sizeof(struct activation));
	history->entry_stack.count = depth;
	history->open = (struct chunk_header){
		.first = history_end(history),
		.segments_before = history->open.segments_before + history->open.segments,
		.level = resolver->level,
		.lowest_level = resolver->level,
		.previous = history->last_id,
		.depth = depth,
	};
	history->corrected_index = 0;
	history->lowest_depth_before = history->lowest_depth;
	history->lowest_depth = depth;
	history->stats_are_fresh = false;
	store_forget_view(history->store, &history->open);
}

struct bkt_error *history_seal(struct history *history)
{
	if (!history->open.ids)
		return NULL;
	if (history->lease &&
	    !repeats_are_worth_it(matcher_repeats(history->lease->matcher), history->open.ids))
		TRY(history_expand_open_chunk(history));
	assert(history->open.ids <= CHUNK_IDS);
	assert(history->lease || history->open.ids == history->ids.count);
	TRY(vector_reserve(&history->chunks, history->chunks.count + 1));
	TRY(vector_reserve(&history->entry_stack, history->resolver.stack.count));

	AUTO_FREE struct chunk *chunk = calloc(1, sizeof(*chunk));
	if (!chunk)
		return error_no_memory();
	chunk->history = history;
	chunk->header = history->open;
	chunk->header.kept_from = history_kept_from(
		history->open.depth, MIN(history->lowest_depth, history->lowest_depth_before));

	TRY(store_submit(history->store, chunk));
	history->chunks.items[history->chunks.count++] = TAKE(chunk);
	history_release_matcher(history);
	open_next_chunk(history);
	return store_enforce_limit(history->store);
}

struct bkt_error *history_compact(struct history *history)
{
	TRY(history_seal(history));
	/* Views of the last two chunks point into what is about to move. */
	store_forget_view(history->store, &history->open);
	store_forget_view(history->store, &history->end);
	vector_deinit(&history->ids);
	vector_deinit(&history->corrections);
	vector_shrink(&history->chunks);
	vector_shrink(&history->entry_stack);
	vector_shrink(&history->resolver.stack);
	vector_shrink(&history->late_callers);
	vector_shrink(&history->timestamps.list);
	return NULL;
}

/* Keeps the activations of the oldest chunk that later chunks rely on. */
static struct bkt_error *fold_into_base(struct history *history)
{
	struct chunk *oldest = history_chunk(history, 0);
	const struct chunk_header *header = &oldest->header;
	uint32_t needed = header->depth;

	if (history_open_index(history) > 1)
		needed = MIN(needed, history_header(history, 1)->kept_from);
	history->base.count = MIN(history->base.count, header->kept_from);
	if (needed <= header->kept_from || history->base.count < header->kept_from)
		return NULL;

	CLEANUP(chunk_buffer_deinit) struct chunk_buffer buffer = { 0 };
	struct bkt_error *error = store_unpack(history->store, oldest, &buffer);
	if (error)
		return store_note_damage(history->store, oldest, error);
	return vector_append(&history->base, buffer.activations.items, needed - header->kept_from);
}

static void drop_late_callers(struct history *history)
{
	size_t count = 0;

	while (count < history->late_callers.count &&
	       history->late_callers.items[count].number <= history->first)
		count++;
	if (count <= SPARE_LATE_CALLERS)
		return;
	vector_remove(&history->late_callers, 0, count);
	history->has_dropped_callers = true;
}

struct bkt_error *history_drop_oldest(struct history *history, enum history_loss why)
{
	assert(history_open_index(history) > 0);
	TRY(fold_into_base(history));
	store_free_chunk(history->store, history_chunk(history, 0));
	history->dropped_chunks++;
	if (history->dropped_chunks > history->chunks.count / 2) {
		vector_remove(&history->chunks, 0, history->dropped_chunks);
		history->dropped_chunks = 0;
	}

	uint64_t first = history_header(history, 0)->first;
	if (first > history->first) {
		history->first = first;
		history->loss = why;
	}
	drop_late_callers(history);
	history->stats_are_fresh = false;
	return NULL;
}

struct bkt_error *history_drop_before(struct history *history, uint64_t number)
{
	number = MIN(number, history_end(history));
	if (number <= history->first)
		return NULL;

	history->first = number;
	history->loss = HISTORY_INSN_LIMIT;
	history->stats_are_fresh = false;
	while (history_open_index(history) && history_header(history, 1)->first < history->first)
		TRY(history_drop_oldest(history, HISTORY_INSN_LIMIT));
	return NULL;
}

struct bkt_error *history_enforce_insn_limit(struct history *history)
{
	if (!history->insn_limit || history_end(history) - history->first <= history->insn_limit)
		return NULL;
	return history_drop_before(history, history_end(history) - history->insn_limit);
}

void history_set_time_to_spare(struct history *history, bool has_time)
{
	history->store->has_time_to_spare = has_time;
	history->store->cores = history->store->cores ?: usable_cores();
}

void history_set_insn_limit(struct history *history, uint64_t limit)
{
	history->insn_limit = limit;
	/* The numbers are right even if it fails, and the next append frees the chunks. */
	error_free(history_enforce_insn_limit(history));
}

/* Adds the part of the chunk in VIEW that is still kept. */
static void count_kept_part(struct view *view, struct history_stats *stats)
{
	uint32_t first = view_find_segment(view, stats->first);

	stats->first_segment = view->header.segments_before + first;
	for (uint32_t i = first; i < view->segments.count; i++) {
		const struct view_segment *segment = &view->segments.items[i];
		stats->lowest_level = MIN(stats->lowest_level, view->header.level + segment->level);
		stats->gaps += segment->entry == SEGMENT_GAP;
	}
}

static void count_chunk(const struct history *history, size_t index, struct history_stats *stats)
{
	const struct chunk_header *header = history_header(history, index);
	const struct chunk *chunk = history_chunk(history, index);

	if (!header->insns)
		return;
	stats->lowest_level = MIN(stats->lowest_level, header->lowest_level);
	stats->gaps += chunk && chunk->damaged ? 1 : header->gaps;
	if (chunk && chunk->damaged)
		stats->unreadable += header->insns - 1;
}

/* Everything but the open chunk's own counts, which change too often to be worth keeping. */
static struct history_stats count_older_part(struct history *history)
{
	struct history_stats stats = { .first = history->first, .lowest_level = INT64_MAX };
	size_t index = history_find_chunk(history, history->first);
	struct view *view;

	stats.first_segment =
		history_header(history, MIN(index, history_open_index(history)))->segments_before +
		1;
	if (history->first == history_end(history)) {
		stats.first_segment += history->open.segments;
		return stats;
	}
	if (history->first > 1) {
		struct bkt_error *error = history_view(history, index, &view);
		if (!error && !view->damaged) {
			count_kept_part(view, &stats);
			index++;
		}
		error_free(error);
	}
	for (; index < history_open_index(history); index++)
		count_chunk(history, index, &stats);
	return stats;
}

struct history_stats history_stats(struct history *history)
{
	bool starts_in_open_chunk = history->first > 1 && history->first >= history->open.first;

	if (!history->stats_are_fresh || starts_in_open_chunk)
		history->stats = count_older_part(history);
	history->stats_are_fresh = true;

	struct history_stats stats = history->stats;
	if (!starts_in_open_chunk)
		count_chunk(history, history_open_index(history), &stats);
	if (stats.lowest_level == INT64_MAX)
		stats.lowest_level = history->resolver.level;
	stats.end = history_end(history);
	stats.end_segment = history->open.segments_before + history->open.segments + 1;
	stats.stored_bytes = history->stored_bytes +
			     (history->open.ids + history->corrections.count) * sizeof(uint32_t);
	stats.generation = history->generation;
	stats.loss = history->loss;
	return stats;
}

uint64_t history_end_number(const struct history *history)
{
	return history_end(history);
}

bool history_has_coroutines(const struct history *history)
{
	return history->store->suspended_calls.list.count;
}

void history_note_earlier_coroutines(struct history *history)
{
	history->store->suspended_calls.is_incomplete = true;
}

struct bkt_error *history_add_timestamp(struct history *history, int64_t offset, int64_t time)
{
	struct timestamp stamp = { history_end(history) + offset, time };

	/* After an overflow, the instruction may be one that was lost. */
	if ((int64_t)stamp.number < 1)
		return NULL;
	return timestamps_add(&history->timestamps, stamp, history->first);
}

const struct timestamps *history_timestamps(const struct history *history)
{
	return &history->timestamps;
}

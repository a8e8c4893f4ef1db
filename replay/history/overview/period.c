#include "replay/history/overview/period.h"

#include "replay/history/query/cursor_private.h"

enum {
	MAX_PERIOD_CHUNKS = 64,
	/* A short period is written out to this many ids, so that each comparison is a long one. */
	MIN_PATTERN_IDS = 1024,
};

/* Where an instruction lies among the ids. */
struct id_place {
	size_t chunk;
	uint32_t index;
	run_id id; /* 0 in a damaged chunk. */
	uint64_t offset;
	int64_t level;
};

struct comparison {
	struct history *history;
	struct chunk_buffer buffer;
	u32_vector pattern;
	size_t phase;
};

static void comparison_deinit(struct comparison *comparison)
{
	chunk_buffer_deinit(&comparison->buffer);
	vector_deinit(&comparison->pattern);
}

static struct bkt_error *find_place(struct cursor cursor, struct id_place *ret)
{
	struct view *view = NULL;

	*ret = (struct id_place){ 0 };
	TRY(cursor_locate(cursor, &ret->chunk, &view));
	if (view->damaged)
		return NULL;
	ret->index = view_find_id(view, cursor.number);
	ret->id = view->content.ids[ret->index];
	ret->offset = cursor.number - view->header.first - view->offsets.items[ret->index];
	ret->level = view->header.level +
		     view->segments.items[view_find_segment(view, cursor.number)].level;
	return NULL;
}

/* The chunks at a loop's start have mostly been expanded already. *RET is NULL if it is damaged. */
static struct bkt_error *read_ids(struct comparison *comparison, size_t chunk, const run_id **ret)
{
	struct history *history = comparison->history;
	struct view *view = NULL;

	if (!store_has_view(history->store, history_header(history, chunk)))
		return history_chunk_ids(history, chunk, &comparison->buffer, ret);
	TRY(history_view(history, chunk, &view));
	*ret = view->damaged ? NULL : view->content.ids;
	return NULL;
}

/* The pattern stays empty if part of it is damaged. */
static struct bkt_error *read_pattern(struct comparison *comparison, struct id_place from,
				      struct id_place to)
{
	u32_vector *pattern = &comparison->pattern;

	for (size_t chunk = from.chunk; chunk <= to.chunk; chunk++, from.index = 0) {
		uint32_t end = chunk == to.chunk ? to.index
						 : history_header(comparison->history, chunk)->ids;
		const run_id *ids = NULL;

		TRY(read_ids(comparison, chunk, &ids));
		if (!ids) {
			pattern->count = 0;
			return NULL;
		}
		TRY(vector_append(pattern, ids + from.index, end - from.index));
	}
	while (pattern->count && pattern->count < MIN_PATTERN_IDS) {
		TRY(vector_reserve(pattern, 2 * pattern->count));
		TRY(vector_append(pattern, pattern->items, pattern->count));
	}
	return NULL;
}

/* How many of COUNT IDS go on with the pattern. */
static size_t match_pattern(struct comparison *comparison, const run_id *ids, size_t count)
{
	const u32_vector *pattern = &comparison->pattern;
	size_t matched = 0;

	while (matched < count) {
		const run_id *expected = pattern->items + comparison->phase;
		size_t length = MIN(count - matched, pattern->count - comparison->phase);

		if (memcmp(ids + matched, expected, length * sizeof(*ids)) != 0) {
			while (ids[matched] == *expected++)
				matched++;
			break;
		}
		matched += length;
		comparison->phase = (comparison->phase + length) % pattern->count;
	}
	return matched;
}

struct bkt_error *history_repeats_until(struct history *history, uint64_t first, uint64_t second,
					uint64_t end, const struct observer *observer,
					uint64_t *ret)
{
	CLEANUP(comparison_deinit) struct comparison comparison = { history };
	const struct run_table *runs = history->store->runs;
	struct id_place from, to;
	uint64_t number = second;

	*ret = second;
	TRY(find_place((struct cursor){ history, first }, &from));
	TRY(find_place((struct cursor){ history, second }, &to));
	if (!from.id || from.id != to.id || from.offset != to.offset || from.level != to.level ||
	    to.chunk - from.chunk > MAX_PERIOD_CHUNKS)
		return NULL;
	TRY(read_pattern(&comparison, from, to));

	number -= to.offset;
	for (size_t chunk = to.chunk;
	     comparison.pattern.count && chunk <= history_open_index(history) && number < end;
	     chunk++, to.index = 0) {
		const struct chunk_header *header = history_header(history, chunk);
		const run_id *ids = NULL;

		TRY(read_ids(&comparison, chunk, &ids));
		if (!ids)
			break;

		size_t matched = match_pattern(&comparison, ids + to.index, header->ids - to.index);

		if (to.index + matched < header->ids) {
			for (size_t i = 0; i < matched; i++)
				number += runs->summaries.items[ids[to.index + i]].count;
			break;
		}
		number = header->first + header->insns;
		TRY(observer_progress(observer, "Counting repeats", number - second, 0));
	}
	*ret = MAX(second, MIN(number, end));
	return NULL;
}

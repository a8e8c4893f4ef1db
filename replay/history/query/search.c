/* Searches, which skip the chunks that cannot hold a match. */
#include "replay/history/query/cursor_private.h"

struct search {
	struct history *history;
	enum direction direction;
	uint64_t low; /* The numbers to look at, inclusive. */
	uint64_t high;
	struct bkt_error *(*may_match)(struct search *search, size_t chunk, bool *ret);
	/* The nearest match from LOW to HIGH, which lie in VIEW, or 0. */
	uint64_t (*scan)(struct search *search, struct view *view, uint64_t low, uint64_t high);

	int64_t level;

	const struct code_range *ranges;
	size_t range_count;
	bool knows_wanted_ids;
	u32_vector wanted_ids;
};

static struct bkt_error *search_chunk(struct search *search, size_t chunk, uint64_t *match)
{
	const struct chunk_header *header = history_header(search->history, chunk);
	uint64_t low = MAX(search->low, header->first);
	uint64_t high = MIN(search->high, header->first + header->insns - 1);
	struct view *view = NULL;
	bool may_match = false;

	if (low <= high)
		TRY(search->may_match(search, chunk, &may_match));
	if (!may_match)
		return NULL;
	TRY(history_view(search->history, chunk, &view));
	if (!view->damaged)
		*match = search->scan(search, view, low, high);
	return NULL;
}

static struct bkt_error *run_search(struct search *search, struct cursor *cursor, uint64_t limit,
				    const struct observer *observer, bool *found)
{
	struct history *history = cursor->history;
	bool forward = search->direction == FORWARD;
	uint64_t start = cursor->number;

	*found = false;
	limit = MAX(history->first, MIN(limit, history_end(history)));
	if (forward ? limit <= start : limit >= start)
		return NULL;
	search->history = history;
	search->low = forward ? start + 1 : limit;
	search->high = forward ? limit : start - 1;
	TRY(history_resolve_end(history));

	size_t last = history_find_chunk(history, limit);
	size_t chunk = history_find_chunk(history, forward ? search->low : search->high);
	for (;; chunk += search->direction) {
		const struct chunk_header *header = history_header(history, chunk);
		uint64_t match = 0;

		TRY(search_chunk(search, chunk, &match));
		if (match || chunk == last) {
			*found = match != 0;
			cursor->number = match ? match : limit;
			return NULL;
		}
		cursor->number = forward ? header->first + header->insns - 1 : header->first;
		TRY(observer_progress(observer, "Searching",
				      forward ? cursor->number - start : start - cursor->number,
				      search->high - search->low + 1));
	}
}

static struct bkt_error *may_hold_level(struct search *search, size_t chunk, bool *ret)
{
	*ret = history_header(search->history, chunk)->lowest_level <= search->level;
	return NULL;
}

static uint64_t scan_for_level(struct search *search, struct view *view, uint64_t low,
			       uint64_t high)
{
	bool forward = search->direction == FORWARD;
	uint32_t last = view_find_segment(view, forward ? high : low);
	uint32_t item = view_find_segment(view, forward ? low : high);

	for (;; item += search->direction) {
		const struct view_segment *segment = &view->segments.items[item];

		if (view->header.level + segment->level <= search->level &&
		    segment->entry != SEGMENT_GAP)
			return forward ? MAX(low, view->header.first + segment->offset)
				       : MIN(high, view_segment_end(view, item) - 1);
		if (item == last)
			return 0;
	}
}

struct bkt_error *cursor_find_level(struct cursor *cursor, enum direction direction, uint64_t limit,
				    int64_t level, const struct observer *observer, bool *found)
{
	struct search search = {
		.direction = direction,
		.may_match = may_hold_level,
		.scan = scan_for_level,
		.level = level,
	};

	return run_search(&search, cursor, limit, observer, found);
}

bool code_ranges_overlap(const struct code_range *ranges, size_t count, mapping_id mapping,
			 uint64_t start, uint64_t size)
{
	for (const struct code_range *range = ranges; count--; range++) {
		if (start < range->end && start + size > range->start &&
		    (!range->mapping || range->mapping == mapping))
			return true;
	}
	return false;
}

bool run_may_overlap(const struct run_table *runs, run_id id, const struct code_range *ranges,
		     size_t count)
{
	const struct run_summary *summary = &runs->summaries.items[id];
	const struct run_detail *detail = &runs->details.items[id];

	return !(summary->flags & RUN_MARK) &&
	       code_ranges_overlap(ranges, count, detail->mapping, detail->address,
				   MAX(run_summary_size(summary), 1));
}

static bool may_match_run(const struct search *search, run_id id)
{
	return run_may_overlap(search->history->store->runs, id, search->ranges,
			       search->range_count);
}

/* Leaves it in the store's codec. */
static struct bkt_error *read_filter(struct history_store *store, struct chunk *chunk)
{
	struct packed_chunk packed = { 0 };

	TRY(store_read_packed(store, chunk, true, &packed));
	return chunk_unpack_filter(&store->codec, packed, run_table_end(store->runs));
}

struct bkt_error *history_chunk_distinct_ids(struct history *history, size_t index, u32_vector *ids)
{
	struct history_store *store = history->store;
	struct chunk *chunk = history_chunk(history, index);
	struct bkt_error *error =
		read_filter(store, chunk)
			?: chunk_list_filter(&store->codec, run_table_end(store->runs));

	if (error)
		return store_note_damage(store, chunk, error);
	return vector_append(ids, store->codec.table.items, store->codec.table.count);
}

struct bkt_error *history_chunk_may_hold(struct history *history, size_t index,
					 const u32_vector *ids, bool *ret)
{
	struct history_store *store = history->store;
	struct chunk *chunk = history_chunk(history, index);

	*ret = ids->count > 0;
	if (!chunk || !*ret)
		return NULL;

	struct bkt_error *error = read_filter(store, chunk);
	if (error)
		return store_note_damage(store, chunk, error);
	vector_for_each(id, ids) {
		if (chunk_filter_has(&store->codec, *id))
			return NULL;
	}
	*ret = false;
	return NULL;
}

static struct bkt_error *may_hold_code(struct search *search, size_t chunk, bool *ret)
{
	struct history *history = search->history;

	/* Most searches end nearby, and should not pay for a pass over all runs. */
	*ret = true;
	if (!history_chunk(history, chunk) ||
	    store_has_view(history->store, history_header(history, chunk)))
		return NULL;

	if (!search->knows_wanted_ids) {
		for (run_id id = 1; id < run_table_end(history->store->runs); id++) {
			if (may_match_run(search, id))
				TRY(vector_push(&search->wanted_ids, id));
		}
		search->knows_wanted_ids = true;
	}
	return history_chunk_may_hold(history, chunk, &search->wanted_ids, ret);
}

/* The nearest match from LOW to HIGH in run ID, which begins at NUMBER, or 0. */
static uint64_t scan_run(const struct search *search, run_id id, uint64_t number, uint64_t low,
			 uint64_t high)
{
	struct run run = run_table_run(search->history->store->runs, id);
	uint64_t address = run.address;
	uint64_t match = 0;

	for (uint32_t i = 0; i < run.count && number <= high; address += run.sizes[i++], number++) {
		if (number < low || !code_ranges_overlap(search->ranges, search->range_count,
							 run.mapping, address, 1))
			continue;
		match = number;
		if (search->direction == FORWARD)
			break;
	}
	return match;
}

static uint64_t scan_for_code(struct search *search, struct view *view, uint64_t low, uint64_t high)
{
	bool forward = search->direction == FORWARD;
	uint32_t last = view_find_id(view, forward ? high : low);
	uint32_t index = view_find_id(view, forward ? low : high);

	for (;; index += search->direction) {
		run_id id = view->content.ids[index];
		uint64_t match = 0;

		if (may_match_run(search, id))
			match = scan_run(search, id,
					 view->header.first + view->offsets.items[index], low,
					 high);
		if (match || index == last)
			return match;
	}
}

struct bkt_error *cursor_find_code(struct cursor *cursor, enum direction direction, uint64_t limit,
				   const struct code_range *ranges, size_t range_count,
				   const struct observer *observer, bool *found)
{
	struct search search = {
		.direction = direction,
		.may_match = may_hold_code,
		.scan = scan_for_code,
		.ranges = ranges,
		.range_count = range_count,
	};
	struct bkt_error *error = run_search(&search, cursor, limit, observer, found);

	vector_deinit(&search.wanted_ids);
	return error;
}

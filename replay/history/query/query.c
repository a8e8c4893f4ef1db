#include "replay/history/query/query.h"

#include "replay/history/query/cursor_private.h"

struct count {
	struct history *history;
	const struct code_range *ranges;
	size_t range_count;
	uint64_t skipped;
	size_t page_size;
	struct code_hits *hits;
	byte_vector weights; /* By id: how many of its instructions are wanted. */
	u32_vector wanted_ids;
	struct chunk_buffer buffer;
};

static void count_deinit(struct count *count)
{
	vector_deinit(&count->weights);
	vector_deinit(&count->wanted_ids);
	chunk_buffer_deinit(&count->buffer);
}

static bool is_wanted(const struct count *count, const struct run *run, uint64_t address)
{
	return code_ranges_overlap(count->ranges, count->range_count, run->mapping, address, 1);
}

static uint8_t weight_of(const struct count *count, run_id id)
{
	const struct run_table *runs = count->history->store->runs;
	uint8_t weight = 0;

	if (!run_may_overlap(runs, id, count->ranges, count->range_count))
		return 0;

	struct run run = run_table_run(runs, id);
	uint64_t address = run.address;
	for (uint32_t i = 0; i < run.count; address += run.sizes[i++])
		weight += is_wanted(count, &run, address);
	return weight;
}

static struct bkt_error *weigh_runs(struct count *count)
{
	for (run_id id = 0; id < run_table_end(count->history->store->runs); id++) {
		TRY(vector_push(&count->weights, weight_of(count, id)));
		if (count->weights.items[id])
			TRY(vector_push(&count->wanted_ids, id));
	}
	return NULL;
}

/* Counts one by one the hits in run ID, which begins at NUMBER. */
static struct bkt_error *list_hits(struct count *count, run_id id, uint64_t number)
{
	struct run run = run_table_run(count->history->store->runs, id);
	struct code_hits *hits = count->hits;
	uint64_t address = run.address;

	for (uint32_t i = 0; i < run.count; address += run.sizes[i++], number++) {
		if (number < count->history->first || !is_wanted(count, &run, address))
			continue;
		if (hits->total++ >= count->skipped && hits->numbers.count < count->page_size)
			TRY(vector_push(&hits->numbers, number));
	}
	return NULL;
}

static struct bkt_error *count_in_chunk(struct count *count, size_t index)
{
	struct history *history = count->history;
	const struct run_summary *summaries = history->store->runs->summaries.items;
	const struct chunk_header *header = history_header(history, index);
	struct code_hits *hits = count->hits;
	const run_id *ids = NULL;
	bool may_hold = false;

	TRY(history_chunk_may_hold(history, index, &count->wanted_ids, &may_hold));
	if (may_hold)
		TRY(history_chunk_ids(history, index, &count->buffer, &ids));
	if (!ids)
		return NULL;

	uint64_t weight = 0;
	for (uint32_t i = 0; i < header->ids; i++)
		weight += count->weights.items[ids[i]];

	bool is_off_page =
		hits->total + weight <= count->skipped || hits->numbers.count == count->page_size;
	if (is_off_page && header->first >= history->first) {
		hits->total += weight;
		return NULL;
	}

	uint64_t number = header->first;
	for (uint32_t i = 0; i < header->ids; number += summaries[ids[i++]].count) {
		if (count->weights.items[ids[i]])
			TRY(list_hits(count, ids[i], number));
	}
	return NULL;
}

struct bkt_error *history_count_code(struct history *history, const struct code_range *ranges,
				     size_t range_count, uint64_t skipped, size_t page_size,
				     const struct observer *observer, struct code_hits *ret)
{
	CLEANUP(count_deinit)
	struct count count = {
		.history = history,
		.ranges = ranges,
		.range_count = range_count,
		.skipped = skipped,
		.page_size = page_size,
		.hits = ret,
	};

	*ret = (struct code_hits){ 0 };
	TRY(weigh_runs(&count));
	for (size_t index = 0; index <= history_open_index(history); index++) {
		TRY(count_in_chunk(&count, index));
		TRY(observer_progress(observer, "Counting", index, history_end_index(history)));
	}
	return NULL;
}

struct segment_search {
	struct history *history;
	enum direction direction;
	uint64_t low; /* The segment numbers to look at, inclusive. */
	uint64_t high;
	const struct segment_filter *filter;
	bool knows_shown_ids;
	u32_vector shown_ids;
};

static struct bkt_error *may_hold_segment(struct segment_search *search, size_t index, bool *ret)
{
	struct history *history = search->history;
	const struct segment_filter *filter = search->filter;
	const struct chunk_header *header = history_header(history, index);
	const struct run_table *runs = history->store->runs;
	const struct chunk *chunk = history_chunk(history, index);

	*ret = true;
	if (!chunk || chunk->damaged || header->gaps || store_has_view(history->store, header))
		return NULL;
	*ret = header->lowest_level <= filter->max_level;
	if (!*ret || !filter->shows_function)
		return NULL;

	for (run_id id = 1; !search->knows_shown_ids && id < run_table_end(runs); id++) {
		if (filter->shows_function(filter->context, run_table_function(runs, id)))
			TRY(vector_push(&search->shown_ids, id));
	}
	search->knows_shown_ids = true;
	return history_chunk_may_hold(history, index, &search->shown_ids, ret);
}

static bool passes(const struct segment_filter *filter, const struct segment *segment)
{
	if (segment->entry == SEGMENT_GAP)
		return true;
	return segment->level <= filter->max_level &&
	       (!filter->shows_function ||
		filter->shows_function(filter->context, segment->function));
}

static struct bkt_error *search_segments(struct segment_search *search, size_t index, uint64_t *ret)
{
	struct history *history = search->history;
	const struct chunk_header *header = history_header(history, index);
	uint64_t before = header->segments_before;
	/* The segment that runs into the oldest chunk is found nowhere else. */
	uint64_t low = MAX(search->low, before + (index > 0));
	uint64_t high = MIN(search->high, before + header->segments);
	struct view *view = NULL;
	bool may_hold = false;

	if (low <= high)
		TRY(may_hold_segment(search, index, &may_hold));
	if (!may_hold)
		return NULL;
	TRY(history_view(history, index, &view));
	for (uint64_t number = search->direction == FORWARD ? low : high;
	     number >= low && number <= high && !*ret; number += search->direction) {
		struct segment segment;

		view_describe_segment(view, history->store->runs, (uint32_t)(number - before),
				      &segment);
		if (passes(search->filter, &segment))
			*ret = number;
	}
	return NULL;
}

static struct bkt_error *run_segment_search(struct segment_search *search, uint64_t number,
					    const struct observer *observer, uint64_t *ret)
{
	struct history *history = search->history;
	size_t count = history_end_index(history);
	size_t index = MIN(history_find_segment_chunk(history, number), count - 1);

	for (size_t done = 0; index < count; index += search->direction, done++) {
		TRY(search_segments(search, index, ret));
		if (*ret)
			break;
		TRY(observer_progress(observer, "Searching", done, count));
	}
	return NULL;
}

struct bkt_error *history_find_segment(struct history *history, uint64_t number,
				       enum direction direction,
				       const struct segment_filter *filter,
				       const struct observer *observer, uint64_t *ret)
{
	struct history_stats stats = history_stats(history);
	struct segment_search search = {
		.history = history,
		.direction = direction,
		.low = MAX(stats.first_segment, direction == FORWARD ? number : 1),
		.high = MIN(stats.end_segment - 1, direction == FORWARD ? UINT64_MAX : number),
		.filter = filter,
	};

	*ret = 0;
	if (search.low > search.high)
		return NULL;
	TRY(history_resolve_end(history));

	struct bkt_error *error = run_segment_search(
		&search, direction == FORWARD ? search.low : search.high, observer, ret);
	vector_deinit(&search.shown_ids);
	return error;
}

struct bkt_error *history_lowest_level(struct history *history, const struct segment_filter *filter,
				       const struct observer *observer, int64_t *ret)
{
	struct history_stats stats = history_stats(history);
	struct segment_filter lower = *filter;
	struct segment segment;

	*ret = stats.lowest_level;
	for (uint64_t number = stats.first_segment; lower.max_level >= stats.lowest_level;
	     number++) {
		TRY(history_find_segment(history, number, FORWARD, &lower, observer, &number));
		if (!number)
			break;
		TRY(history_segment(history, number, &segment));
		if (segment.entry == SEGMENT_GAP)
			continue;
		*ret = segment.level;
		lower.max_level = segment.level - 1;
	}
	return NULL;
}

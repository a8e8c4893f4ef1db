#include "replay/history/overview/row_pages.h"

enum {
	/* About a second's worth. Loops whose passes are all alike cost next to none of these. */
	MAX_ROWS_READ = 4 << 20,
	FIRST_WINDOW = 256,
	WINDOW_GROWTH = 8,
	/* Rows are read forwards, so those at the start of a window may belong to an earlier fold.
	 */
	UNSURE_LINES = (MIN_REPEATS + 1) * MAX_FOLDED_LINES,
};

struct collector {
	struct item_reader reader;
	uint64_t wanted;
	listed_line_vector lines;
	uint64_t dropped; /* Lines before those. */
	uint64_t next;    /* Where the item after them begins, or 0. */
};

static void collector_deinit(struct collector *collector)
{
	vector_deinit(&collector->lines);
}

static struct bkt_error *keep_first(void *context, const struct listed_line *lines, size_t count)
{
	struct collector *collector = context;

	if (collector->lines.count < collector->wanted || lines->row.rank)
		return vector_append(&collector->lines, lines, count);
	collector->next = lines->row.first;
	collector->reader.is_done = true;
	return NULL;
}

/* Keeps the fewest whole items that have the lines that are wanted. */
static void drop_oldest(struct collector *collector)
{
	const struct listed_line *lines = collector->lines.items;
	size_t first = collector->lines.count - MIN(collector->lines.count, collector->wanted);

	while (first && (!lines[first].begins_item || lines[first].row.rank))
		first--;
	vector_remove(&collector->lines, 0, first);
	collector->dropped += first;
}

static struct bkt_error *keep_last(void *context, const struct listed_line *lines, size_t count)
{
	struct collector *collector = context;

	if (collector->lines.count / 2 > collector->wanted)
		drop_oldest(collector);
	return vector_append(&collector->lines, lines, count);
}

static void collector_init(struct collector *collector, const struct row_source *source,
			   uint64_t wanted)
{
	*collector = (struct collector){
		.reader = { source, keep_first, collector,
			    .max_rows = source->folds ? MAX(MAX_ROWS_READ, wanted) : 0 },
		.wanted = wanted,
	};
}

static struct bkt_error *extend_forward(struct row_page *page, const struct row_source *source,
					uint64_t count, uint64_t *boundary)
{
	CLEANUP(collector_deinit) struct collector collector;
	uint64_t end = history_end_number(source->history);

	collector_init(&collector, source, count);
	TRY(items_read(&collector.reader, *boundary, end));
	page->cuts_fold |= !collector.next && collector.reader.stopped_at;
	*boundary = collector.next ?: collector.reader.stopped_at ?: end;
	return vector_append(&page->lines, collector.lines.items, collector.lines.count);
}

/* Reads ever longer windows that end at *BOUNDARY, and leaves the page in BEST. */
static struct bkt_error *read_back(struct collector *best, uint64_t *boundary, bool *cuts_fold)
{
	const struct row_source *source = best->reader.source;
	uint64_t end = *boundary;
	uint64_t room = end - history_stats(source->history).first;

	for (uint64_t size = MIN(FIRST_WINDOW, room);;
	     size = size > room / WINDOW_GROWTH / 2 ? room : size * WINDOW_GROWTH) {
		CLEANUP(collector_deinit) struct collector window;

		collector_init(&window, source, best->wanted);
		window.reader.take = keep_last;
		TRY(items_read(&window.reader, end - size, end));
		if (window.reader.stopped_at && best->lines.count) {
			*cuts_fold = true;
			return NULL;
		}
		if (window.reader.stopped_at) {
			window.reader.max_rows = window.reader.stopped_at = 0;
			window.lines.count = window.dropped = 0;
			TRY(items_read(&window.reader, end - size, end));
		}
		drop_oldest(&window);
		*boundary = window.dropped ? window.lines.items->row.first : end - size;
		best->lines.count = 0;
		TRY(vector_append(&best->lines, window.lines.items, window.lines.count));
		if (size == room || window.dropped > (source->folds ? UNSURE_LINES : 0))
			return NULL;
	}
}

struct bkt_error *row_page_extend(struct row_page *page, const struct row_source *source,
				  enum direction direction, uint64_t count, uint64_t *boundary)
{
	CLEANUP(collector_deinit) struct collector earlier;

	collector_init(&earlier, source, count);
	*boundary = MAX(*boundary, history_stats(source->history).first);
	if (count == 0)
		return NULL;
	if (direction == FORWARD)
		return extend_forward(page, source, count, boundary);
	TRY(read_back(&earlier, boundary, &page->cuts_fold));
	TRY(vector_append(&earlier.lines, page->lines.items, page->lines.count));
	page->lines.count = 0;
	return vector_append(&page->lines, earlier.lines.items, earlier.lines.count);
}

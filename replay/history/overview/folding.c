/*
 * The newest items are held back. After each row we look whether they end with the body of the
 * fold before them, or with one block three times over. A fold is an item too, so loops nest.
 */
#include "replay/history/overview/folding.h"

#include "replay/history/overview/period.h"

enum {
	HELD_ITEMS = MIN_REPEATS * MAX_FOLDED_LINES,
	/* After so many passes we look whether a loop's very ids repeat. Both have many divisors.
	 */
	FIRST_STRIDE = 12,
	LATER_STRIDE = 840,
};

struct item {
	uint64_t key;
	size_t first_line;

	/* For a fold. */
	uint32_t body_items;
	uint64_t body_key;
	uint64_t times;
	uint64_t stride;
	uint64_t marked_times; /* The pass that began at MARKED_NUMBER. */
	uint64_t marked_number;
};

struct folder {
	struct item_reader *reader;
	uint64_t end;
	uint64_t rows;
	VECTOR(struct item) items;
	listed_line_vector lines;
	struct row resumed; /* Its FIRST and RANK say where the rows go on. */
	bool has_leapt;
};

static void folder_deinit(struct folder *folder)
{
	vector_deinit(&folder->items);
	vector_deinit(&folder->lines);
}

/* Hands over the oldest COUNT items. */
static struct bkt_error *release(struct folder *folder, size_t count)
{
	struct item_reader *reader = folder->reader;
	size_t end = 0;

	for (size_t i = 0; i < count; i++) {
		size_t first = end;

		end = i + 1 < folder->items.count ? folder->items.items[i + 1].first_line
						  : folder->lines.count;
		folder->lines.items[first].begins_item = true;
		if (!reader->is_done)
			TRY(reader->take(reader->context, folder->lines.items + first,
					 end - first));
	}
	vector_remove(&folder->items, 0, count);
	vector_remove(&folder->lines, 0, end);
	vector_for_each(item, &folder->items)
		item->first_line -= end;
	return NULL;
}

static uint64_t key_of_items(const struct item *items, size_t count)
{
	uint64_t key = 0;

	for (size_t i = 0; i < count; i++)
		key = hash_bytes(&items[i].key, sizeof(items[i].key), key);
	return key;
}

/* The last item is a fold, and the last line is its count. */
static void set_times(struct folder *folder, uint64_t times)
{
	struct item *fold = vector_last(&folder->items);

	fold->times = vector_last(&folder->lines)->times = times;
	fold->key = hash_bytes(&times, sizeof(times), fold->body_key);
}

/* A pass that began with START has just been counted. Counts at once those that are sure to follow.
 */
static struct bkt_error *leap(struct folder *folder, const struct row *start)
{
	const struct row_source *source = folder->reader->source;
	struct item *fold = vector_last(&folder->items);
	uint64_t passes = fold->times - fold->marked_times;
	uint64_t length = start->first - fold->marked_number;
	uint64_t until = start->first;

	if (passes < fold->stride)
		return NULL;
	if (fold->marked_number && length) {
		TRY(history_repeats_until(source->history, fold->marked_number, start->first,
					  folder->end, source->observer, &until));
		fold->stride = LATER_STRIDE;
	}
	fold->marked_times = fold->times;
	fold->marked_number = start->first;

	/* The last row of a pass ends only where the next begins, so some are left to be read. */
	uint64_t strides = length ? (until - start->first) / length : 0;

	if (strides < 2)
		return NULL;
	folder->has_leapt = true;
	folder->resumed = *start;
	folder->resumed.first += (strides - 1) * length;
	set_times(folder, fold->times + (strides - 1) * passes - 1);
	fold->marked_times = fold->times + 1;
	fold->marked_number = folder->resumed.first;
	return NULL;
}

static struct bkt_error *add_pass(struct folder *folder, size_t length)
{
	size_t first_line = folder->items.items[folder->items.count - length].first_line;
	struct row start = folder->lines.items[first_line].row;

	folder->items.count -= length;
	folder->lines.count = first_line;
	set_times(folder, vector_last(&folder->items)->times + 1);
	return leap(folder, &start);
}

static bool ends_in_repeats(const struct folder *folder, size_t length)
{
	const struct item *end = folder->items.items + folder->items.count;

	if (folder->items.count < MIN_REPEATS * length ||
	    folder->lines.count - (end - length)->first_line > MAX_FOLDED_LINES)
		return false;
	for (const struct item *item = end - (MIN_REPEATS - 1) * length; item < end; item++) {
		if (item->key != (item - length)->key)
			return false;
	}
	return true;
}

static struct bkt_error *add_fold(struct folder *folder, size_t length)
{
	struct item *first = folder->items.items + folder->items.count - MIN_REPEATS * length;
	size_t end_line = first[length].first_line;

	*first = (struct item){
		.first_line = first->first_line,
		.body_items = (uint32_t)length,
		.body_key = key_of_items(first, length),
		.stride = FIRST_STRIDE,
	};
	folder->items.count -= MIN_REPEATS * length - 1;
	folder->lines.count = end_line;
	TRY(vector_push(&folder->lines,
			(struct listed_line){ .span = (uint32_t)(end_line - first->first_line) }));
	set_times(folder, MIN_REPEATS);
	return NULL;
}

static struct bkt_error *fold_once(struct folder *folder, bool *folded)
{
	const struct item *last = vector_last(&folder->items);

	*folded = true;
	for (size_t length = 1; length < folder->items.count && length <= MAX_FOLDED_LINES;
	     length++) {
		const struct item *before = last - length;

		if (before->body_items == length &&
		    before->body_key == key_of_items(before + 1, length))
			return add_pass(folder, length);
		if (before->key == last->key && ends_in_repeats(folder, length))
			return add_fold(folder, length);
	}
	*folded = false;
	return NULL;
}

static bool has_stopped(const struct folder *folder)
{
	return folder->has_leapt || folder->reader->is_done || folder->reader->stopped_at;
}

static struct bkt_error *add_row(struct folder *folder, const struct row *row)
{
	bool folds = folder->reader->source->folds;

	TRY(vector_push(&folder->items, (struct item){ row->key, folder->lines.count }));
	TRY(vector_push(&folder->lines, (struct listed_line){ *row }));
	for (bool folded = folds; folded && !folder->has_leapt;)
		TRY(fold_once(folder, &folded));
	if (!folds)
		return release(folder, 1);
	return folder->items.count > HELD_ITEMS + MAX_FOLDED_LINES
		       ? release(folder, MAX_FOLDED_LINES)
		       : NULL;
}

static struct bkt_error *take_row(void *context, const struct row *row)
{
	struct folder *folder = context;
	struct item_reader *reader = folder->reader;

	if (row->first == folder->resumed.first && row->rank < folder->resumed.rank)
		return NULL;
	if (reader->max_rows && ++folder->rows > reader->max_rows && !row->rank)
		reader->stopped_at = row->first;
	else
		TRY(add_row(folder, row));
	return has_stopped(folder) ? error_new(BKT_ERROR_NOT_FOUND, "no more rows are wanted")
				   : NULL;
}

struct bkt_error *items_read(struct item_reader *reader, uint64_t first, uint64_t end)
{
	CLEANUP(folder_deinit) struct folder folder = { reader, end, .resumed.first = first };

	do {
		folder.has_leapt = false;

		struct bkt_error *error =
			rows_walk(reader->source, folder.resumed.first, end, take_row, &folder);

		if (error && (error->code != BKT_ERROR_NOT_FOUND || !has_stopped(&folder)))
			return error;
		error_free(error);
	} while (folder.has_leapt && !reader->is_done);
	return release(&folder, folder.items.count);
}

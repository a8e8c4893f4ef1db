#include "src/translate/guarded_ranges.h"

static const struct extent end_mark = { UINT64_MAX, UINT64_MAX };

/* The program can write to the table. */
static size_t count_of(const struct guarded_ranges *table)
{
	return MIN(table->last / RANGE_SIZE, MAX_GUARDED_RANGES - 1);
}

/* Makes one range of those from FIRST to LAST. Returns how many are left of COUNT. */
static size_t merge(struct extent *ranges, size_t count, size_t first, size_t last)
{
	ranges[first].end = MAX(ranges[first].end, ranges[last].end);
	memmove(ranges + first + 1, ranges + last + 1, (count - last - 1) * sizeof(*ranges));
	return count - (last - first);
}

static size_t close_smallest_gap(struct extent *ranges, size_t count)
{
	size_t best = 0;

	for (size_t i = 1; i + 1 < count; i++) {
		if (ranges[i + 1].start - ranges[i].end < ranges[best + 1].start - ranges[best].end)
			best = i;
	}
	return merge(ranges, count, best, best + 1);
}

static void insert(struct guarded_ranges *table, struct extent extent)
{
	struct extent *ranges = table->ranges;
	size_t count = count_of(table);
	size_t first = count;

	while (first && ranges[first - 1].start > extent.start)
		first--;
	memmove(ranges + first + 1, ranges + first, (count++ - first) * sizeof(*ranges));
	ranges[first] = extent;

	size_t last = first;
	while (last + 1 < count && ranges[last + 1].start <= extent.end)
		last++;
	count = merge(ranges, count, first, last);
	if (first && ranges[first - 1].end >= extent.start)
		count = merge(ranges, count, first - 1, first);
	if (count == MAX_GUARDED_RANGES)
		count = close_smallest_gap(ranges, count);
	ranges[count] = end_mark;
	table->last = count * RANGE_SIZE;
}

void guarded_ranges_add(struct guarded_ranges *table, struct extent extent)
{
	atomic_fetch_add(&table->version, 1);
	insert(table, extent);
	atomic_fetch_add(&table->version, 1);
}

void guarded_ranges_reset(struct guarded_ranges *table, const struct extent *own, size_t own_count,
			  const struct space *space)
{
	atomic_fetch_add(&table->version, 1);
	table->last = 0;
	for (size_t i = 0; i < own_count; i++)
		insert(table, own[i]);
	vector_for_each(range, &space->ranges) {
		if (range->executable)
			insert(table, (struct extent){ range->start, range->end });
	}
	atomic_fetch_add(&table->version, 1);
}

#include "src/process/pages/range_set.h"

/* Puts COUNT ranges in the place of those from FIRST up to END. */
static struct bkt_error *replace(page_range_vector *set, size_t first, size_t end,
				 const struct page_range *ranges, size_t count)
{
	TRY(vector_reserve(set, set->count + count));
	memmove(set->items + first + count, set->items + end,
		(set->count - end) * sizeof(*set->items));
	memcpy(set->items + first, ranges, count * sizeof(*ranges));
	set->count = set->count - (end - first) + count;
	return NULL;
}

struct bkt_error *range_set_add(page_range_vector *set, struct page_range range)
{
	size_t first = vector_partition(item, set, item->end < range.start);
	size_t end = vector_partition(item, set, item->start <= range.end);

	if (first < end) {
		range.start = MIN(range.start, set->items[first].start);
		range.end = MAX(range.end, set->items[end - 1].end);
	}
	return replace(set, first, end, &range, 1);
}

struct bkt_error *range_set_add_all(page_range_vector *set, const page_range_vector *other)
{
	AUTO_VECTOR page_range_vector both = { 0 };

	for (size_t i = 0, j = 0; i < set->count || j < other->count;) {
		bool is_ours = j == other->count ||
			       (i < set->count && set->items[i].start < other->items[j].start);

		TRY(range_set_add(&both, is_ours ? set->items[i++] : other->items[j++]));
	}
	set->count = 0;
	return vector_append(set, both.items, both.count);
}

struct bkt_error *range_set_remove(page_range_vector *set, struct page_range range)
{
	size_t first = vector_partition(item, set, item->end <= range.start);
	size_t end = vector_partition(item, set, item->start < range.end);
	struct page_range rests[2];
	size_t count = 0;

	if (first >= end)
		return NULL;
	if (set->items[first].start < range.start)
		rests[count++] = (struct page_range){ set->items[first].start, range.start };
	if (set->items[end - 1].end > range.end)
		rests[count++] = (struct page_range){ range.end, set->items[end - 1].end };
	return replace(set, first, end, rests, count);
}

struct bkt_error *range_set_subtract(const page_range_vector *set, const page_range_vector *other,
				     page_range_vector *ret)
{
	vector_for_each(range, set) {
		uint64_t start = range->start;

		for (size_t i = vector_partition(hole, other, hole->end <= range->start);
		     i < other->count && other->items[i].start < range->end; i++) {
			if (start < other->items[i].start)
				TRY(vector_push(
					ret, (struct page_range){ start, other->items[i].start }));
			start = other->items[i].end;
		}
		if (start < range->end)
			TRY(vector_push(ret, (struct page_range){ start, range->end }));
	}
	return NULL;
}

bool range_set_holds(const page_range_vector *set, struct page_range range)
{
	size_t first = vector_partition(item, set, item->end <= range.start);

	return first < set->count && set->items[first].start <= range.start &&
	       range.end <= set->items[first].end;
}

bool range_set_overlaps(const page_range_vector *set, struct page_range range)
{
	size_t first = vector_partition(item, set, item->end <= range.start);

	return first < set->count && set->items[first].start < range.end;
}

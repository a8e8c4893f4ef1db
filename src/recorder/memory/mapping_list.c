#include "src/recorder/memory/mapping_list.h"

void mapping_list_deinit(struct mapping_list *list)
{
	vector_deinit(&list->mappings);
}

struct memory_mapping mapping_with_range(struct memory_mapping mapping, struct page_range range)
{
	if (mapping.backing == BACKING_FILE)
		mapping.region.offset += range.start - mapping.region.start;
	mapping.region.start = range.start;
	mapping.region.end = range.end;
	return mapping;
}

static bool continues(const struct memory_mapping *low, const struct memory_mapping *high)
{
	return low->region.end == high->region.start && low->region.flags == high->region.flags &&
	       low->backing == high->backing && low->was_accessible == high->was_accessible &&
	       low->file == high->file && low->description == high->description &&
	       mapping_with_range(*low, mapping_range(high)).region.offset == high->region.offset;
}

enum {
	/* A new mapping, and what is left on either side of it. */
	MAX_PIECES = 3
};

struct pieces {
	struct memory_mapping items[MAX_PIECES];
	size_t count;
};

static void add_piece(struct pieces *pieces, struct memory_mapping piece)
{
	if (pieces->count && continues(vector_last(pieces), &piece))
		vector_last(pieces)->region.end = piece.region.end;
	else
		pieces->items[pieces->count++] = piece;
}

static size_t count_unknown(const struct memory_mapping *mappings, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += mappings[i].backing == BACKING_UNKNOWN;
	return found;
}

/* MAPPING may be NULL. */
static struct bkt_error *replace_locked(struct mapping_list *list, struct page_range range,
					const struct memory_mapping *mapping)
{
	TRY(vector_reserve(&list->mappings, list->mappings.count + MAX_PIECES));

	/* Those that only touch the range are taken too, as they may merge. */
	size_t first = vector_partition(item, &list->mappings, item->region.end < range.start);
	size_t end = vector_partition(item, &list->mappings, item->region.start <= range.end);
	struct memory_mapping *items = list->mappings.items;
	struct pieces pieces = { .count = 0 };

	if (first < end && items[first].region.start < range.start) {
		struct page_range below = { items[first].region.start, range.start };
		add_piece(&pieces, mapping_with_range(items[first], below));
	}
	if (mapping)
		add_piece(&pieces, *mapping);
	if (first < end && items[end - 1].region.end > range.end) {
		struct page_range above = { range.end, items[end - 1].region.end };
		add_piece(&pieces, mapping_with_range(items[end - 1], above));
	}

	list->unknown_count -= count_unknown(items + first, end - first);
	list->unknown_count += count_unknown(pieces.items, pieces.count);
	memmove(items + first + pieces.count, items + end,
		(list->mappings.count - end) * sizeof(*items));
	memcpy(items + first, pieces.items, pieces.count * sizeof(*items));
	list->mappings.count = list->mappings.count - (end - first) + pieces.count;
	return NULL;
}

static struct bkt_error *replace(struct mapping_list *list, struct page_range range,
				 const struct memory_mapping *mapping)
{
	pthread_mutex_lock(&list->lock);
	struct bkt_error *error = replace_locked(list, range, mapping);
	pthread_mutex_unlock(&list->lock);
	return error;
}

struct bkt_error *mapping_list_put(struct mapping_list *list, struct memory_mapping mapping)
{
	mapping.was_accessible |= (mapping.region.flags & REGION_RIGHTS) != 0;
	return replace(list, mapping_range(&mapping), &mapping);
}

struct bkt_error *mapping_list_remove(struct mapping_list *list, struct page_range range)
{
	return replace(list, range, NULL);
}

bool mapping_list_next(const struct mapping_list *list, struct page_range *rest,
		       struct memory_mapping *ret)
{
	size_t index = vector_partition(item, &list->mappings, item->region.end <= rest->start);
	if (index == list->mappings.count)
		return false;

	const struct memory_mapping *found = &list->mappings.items[index];
	struct page_range common = { MAX(found->region.start, rest->start),
				     MIN(found->region.end, rest->end) };
	if (common.start >= common.end)
		return false;
	*ret = mapping_with_range(*found, common);
	rest->start = common.end;
	return true;
}

bool mapping_list_has(struct mapping_list *list, struct page_range range, unsigned backings)
{
	struct memory_mapping mapping;
	bool found = false;

	pthread_mutex_lock(&list->lock);
	while (!found && mapping_list_next(list, &range, &mapping))
		found = backings >> mapping.backing & 1;
	pthread_mutex_unlock(&list->lock);
	return found;
}

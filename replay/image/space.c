#include "replay/image/space.h"

void space_deinit(struct space *space)
{
	vector_deinit(&space->ranges);
}

size_t space_index_from(const struct space *space, uint64_t address)
{
	return vector_partition(range, &space->ranges, range->end <= address);
}

struct bkt_error *space_insert(struct space *space, struct space_range range)
{
	struct space_range pieces[3];
	size_t piece_count = 0;

	if (range.start >= range.end)
		return NULL;
	TRY(vector_reserve(&space->ranges, space->ranges.count + 2));

	struct space_range *ranges = space->ranges.items;
	size_t first = space_index_from(space, range.start);
	size_t after = first;

	while (after < space->ranges.count && ranges[after].start < range.end)
		after++;
	if (after > first && ranges[first].start < range.start) {
		pieces[piece_count] = ranges[first];
		pieces[piece_count++].end = range.start;
	}
	pieces[piece_count++] = range;
	if (after > first && ranges[after - 1].end > range.end) {
		pieces[piece_count] = ranges[after - 1];
		pieces[piece_count++].start = range.end;
	}

	size_t tail = space->ranges.count - after;

	memmove(ranges + first + piece_count, ranges + after, tail * sizeof(*ranges));
	memcpy(ranges + first, pieces, piece_count * sizeof(*ranges));
	space->ranges.count = first + piece_count + tail;
	return NULL;
}

struct bkt_error *space_copy(struct space *to, const struct space *from)
{
	TRY(vector_reserve(&to->ranges, from->ranges.count));
	to->ranges.count = 0;
	return vector_append(&to->ranges, from->ranges.items, from->ranges.count);
}

const struct space_range *space_find(const struct space *space, uint64_t address)
{
	size_t index = space_index_from(space, address);

	if (index == space->ranges.count || space->ranges.items[index].start > address)
		return NULL;
	return &space->ranges.items[index];
}

mapping_id space_mapping_at(const struct space *space, uint64_t address)
{
	const struct space_range *range = space_find(space, address);

	return range ? range->mapping : 0;
}

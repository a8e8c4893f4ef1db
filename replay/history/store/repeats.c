#include "replay/history/store/repeats.h"

#include "replay/history/id_strings.h"

enum {
	MIN_LENGTH = 8,
	TABLE_BITS = 13,
};

void repeats_deinit(struct repeats *repeats)
{
	vector_deinit(&repeats->list);
	vector_deinit(&repeats->literals);
}

struct bkt_error *repeats_find(const run_id *ids, size_t count, struct repeats *ret)
{
	uint16_t last_seen[1 << TABLE_BITS] = { 0 };

	TRY(vector_reserve(&ret->list, count / MIN_LENGTH + 1));
	TRY(vector_reserve(&ret->literals, count + 1));

	struct repeat *repeat = ret->list.items;
	run_id *literal = ret->literals.items;
	size_t covered = 0;
	size_t at = 0;

	while (at + COMPARED_IDS <= count) {
		uint16_t *slot = &last_seen[hash_ids(ids + at, MIN_LENGTH, TABLE_BITS)];
		size_t earlier = *slot;
		size_t length =
			earlier < at ? common_length(ids + earlier, ids + at, count - at) : 0;

		*slot = (uint16_t)at;
		if (length < MIN_LENGTH) {
			*literal++ = ids[at++];
			continue;
		}
		*repeat++ = (struct repeat){ at - covered, length, at - earlier };
		at += length;
		covered = at;
	}
	while (at < count)
		*literal++ = ids[at++];
	ret->list.count = repeat - ret->list.items;
	ret->literals.count = literal - ret->literals.items;
	return NULL;
}

bool repeats_expand(const struct repeats *repeats, run_id *ids, size_t count)
{
	const run_id *literal = repeats->literals.items;
	size_t literals_left = repeats->literals.count;
	size_t at = 0;

	vector_for_each(repeat, &repeats->list) {
		if (!repeat_fits(repeat, at, count, literals_left))
			return false;
		literals_left -= repeat->literals;
		for (size_t end = at + repeat->literals; at < end;)
			ids[at++] = *literal++;
		repeat_copy(ids, at, at + repeat->length, repeat->distance);
		at += repeat->length;
	}
	if (literals_left != count - at)
		return false;
	while (at < count)
		ids[at++] = *literal++;
	return true;
}

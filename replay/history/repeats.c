#include "replay/history/repeats.h"

#include <limits.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
	MIN_LENGTH = 8,
	STRIDE = 16, /* Ids that are compared at once. */
	TABLE_BITS = 13,
};

void repeats_deinit(struct repeats *repeats)
{
	vector_deinit(&repeats->list);
	vector_deinit(&repeats->literals);
}

/* How many of the first STRIDE ids are equal, up to the first difference. */
static inline size_t equal_in_stride(const run_id *a, const run_id *b)
{
#ifdef __SSE2__
	__m128i equal[STRIDE * sizeof(run_id) / sizeof(__m128i)];

#pragma GCC unroll 4
	for (size_t i = 0; i < ARRAY_SIZE(equal); i++)
		equal[i] = _mm_cmpeq_epi32(_mm_loadu_si128((const __m128i *)a + i),
					   _mm_loadu_si128((const __m128i *)b + i));

	__m128i bytes = _mm_packs_epi16(_mm_packs_epi32(equal[0], equal[1]),
					_mm_packs_epi32(equal[2], equal[3]));
	return __builtin_ctz(~(unsigned)_mm_movemask_epi8(bytes));
#else
	size_t count = 0;

	while (count < STRIDE && a[count] == b[count])
		count++;
	return count;
#endif
}

/* It stops up to STRIDE - 1 short of LIMIT. */
static inline size_t common_length(const run_id *a, const run_id *b, size_t limit)
{
	size_t length = 0;

	for (; length + STRIDE <= limit; length += STRIDE) {
		size_t equal = equal_in_stride(a + length, b + length);
		if (equal < STRIDE)
			return length + equal;
	}
	return length;
}

/* Of MIN_LENGTH ids. */
static inline size_t hash_ids(const run_id *ids)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	const unsigned spread = 5;
	uint64_t pairs[MIN_LENGTH / 2];
	uint64_t sum = 0;

	memcpy(pairs, ids, sizeof(pairs));
#pragma GCC unroll 4
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		sum += pairs[i] << (i * spread);
	return sum * golden_ratio >> (sizeof(sum) * CHAR_BIT - TABLE_BITS);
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

	while (at + STRIDE <= count) {
		uint16_t *slot = &last_seen[hash_ids(ids + at)];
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
		if (repeat->literals > literals_left ||
		    (size_t)repeat->literals + repeat->length > count - at || !repeat->distance ||
		    repeat->distance > at + repeat->literals)
			return false;
		literals_left -= repeat->literals;
		for (size_t end = at + repeat->literals; at < end;)
			ids[at++] = *literal++;

		/* A repeat may overlap its source; what can be copied at once then doubles. */
		size_t source = at - repeat->distance;
		for (size_t end = at + repeat->length; at < end;) {
			size_t piece = MIN(end - at, at - source);

			memcpy(ids + at, ids + source, piece * sizeof(*ids));
			at += piece;
		}
	}
	if (literals_left != count - at)
		return false;
	while (at < count)
		ids[at++] = *literal++;
	return true;
}

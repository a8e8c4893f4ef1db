/* Hashing and comparing strings of run ids, many at a time. */
#ifndef BACKTRAIL_HISTORY_ID_STRINGS_H
#define BACKTRAIL_HISTORY_ID_STRINGS_H

#include <limits.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "replay/history/run.h"

enum {
	COMPARED_IDS = 16,
	MASKED_BYTES = 64,
};

/* How many of the first COMPARED_IDS ids are equal, up to the first difference. */
static inline size_t count_equal(const run_id *a, const run_id *b)
{
#ifdef __SSE2__
	__m128i equal[COMPARED_IDS * sizeof(run_id) / sizeof(__m128i)];

#pragma GCC unroll 4
	for (size_t i = 0; i < ARRAY_SIZE(equal); i++)
		equal[i] = _mm_cmpeq_epi32(_mm_loadu_si128((const __m128i *)a + i),
					   _mm_loadu_si128((const __m128i *)b + i));

	__m128i bytes = _mm_packs_epi16(_mm_packs_epi32(equal[0], equal[1]),
					_mm_packs_epi32(equal[2], equal[3]));
	return __builtin_ctz(~(unsigned)_mm_movemask_epi8(bytes));
#else
	size_t count = 0;

	while (count < COMPARED_IDS && a[count] == b[count])
		count++;
	return count;
#endif
}

/* A bit for each of the first 32 BYTES, which is set if it equals VALUE. */
static inline uint32_t mask_of_equal_32(const uint8_t *bytes, uint8_t value)
{
	uint32_t mask = 0;

#ifdef __SSE2__
#pragma GCC unroll 2
	for (size_t i = 0; i < sizeof(mask) * CHAR_BIT; i += sizeof(__m128i)) {
		__m128i equal = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(bytes + i)),
					       _mm_set1_epi8((char)value));

		mask |= (uint32_t)_mm_movemask_epi8(equal) << i;
	}
#else
	for (size_t i = 0; i < sizeof(mask) * CHAR_BIT; i++)
		mask |= (uint32_t)(bytes[i] == value) << i;
#endif
	return mask;
}

/* The same for MASKED_BYTES. */
static inline uint64_t mask_of_equal(const uint8_t *bytes, uint8_t value)
{
	const size_t half = MASKED_BYTES / 2;

	return mask_of_equal_32(bytes, value) | (uint64_t)mask_of_equal_32(bytes + half, value)
							<< half;
}

/* It stops up to COMPARED_IDS - 1 short of LIMIT. */
static inline size_t common_length(const run_id *a, const run_id *b, size_t limit)
{
	size_t length = 0;

	for (; length + COMPARED_IDS <= limit; length += COMPARED_IDS) {
		size_t equal = count_equal(a + length, b + length);
		if (equal < COMPARED_IDS)
			return length + equal;
	}
	return length;
}

/* COUNT is even, and at most COMPARED_IDS. */
static inline size_t hash_ids(const run_id *ids, size_t count, unsigned bits)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	const unsigned spread = 2;
	uint64_t sum = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i += 2) {
		uint64_t pair;

		memcpy(&pair, ids + i, sizeof(pair));
		sum += pair << (i * spread);
	}
	return sum * golden_ratio >> (sizeof(sum) * CHAR_BIT - bits);
}

#endif

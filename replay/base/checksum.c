#include "replay/base/checksum.h"

#include <zlib.h>

#ifdef __x86_64__
#include <immintrin.h>

enum {
	LANES = 4,
	BLOCK_SIZE = LANES * sizeof(__m128i),
	LOW_HALVES = 0x00,
	HIGH_HALVES = 0x11,
};

/*
 * A CRC is a remainder, so a block can be multiplied by x^512 modulo the polynomial, and added to
 * the next. That leaves one block with the same CRC as all COUNT, which zlib then takes.
 */
__attribute__((target("pclmul"))) static uint32_t fold_blocks(const __m128i *blocks, size_t count)
{
	/* The remainders of x^480 and x^544, with their bits reversed and shifted by one. */
	const __m128i factors = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
	__m128i sums[LANES];

	for (size_t lane = 0; lane < LANES; lane++)
		sums[lane] = _mm_loadu_si128(blocks++);
	/* A CRC-32 inverts the first 32 bits. Starting from all ones keeps zlib from doing so. */
	sums[0] ^= _mm_cvtsi32_si128(-1);
	for (size_t block = 1; block < count; block++) {
#pragma GCC unroll 4
		for (size_t lane = 0; lane < LANES; lane++)
			sums[lane] = _mm_clmulepi64_si128(sums[lane], factors, LOW_HALVES) ^
				     _mm_clmulepi64_si128(sums[lane], factors, HIGH_HALVES) ^
				     _mm_loadu_si128(blocks++);
	}
	return (uint32_t)crc32_z(UINT32_MAX, (const uint8_t *)sums, sizeof(sums));
}
#endif

uint32_t checksum_of(const void *bytes, size_t size)
{
#ifdef __x86_64__
	if (size >= BLOCK_SIZE && __builtin_cpu_supports("pclmul"))
		return (uint32_t)crc32_z(fold_blocks(bytes, size / BLOCK_SIZE),
					 (const uint8_t *)bytes + (size - size % BLOCK_SIZE),
					 size % BLOCK_SIZE);
#endif
	return (uint32_t)crc32_z(0, bytes, size);
}

/* Finds how much of one snapshot of a ring was already in the one before. */
#ifndef BACKTRAIL_FORMAT_PERF_OVERLAP_H
#define BACKTRAIL_FORMAT_PERF_OVERLAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Oldest byte first. */
struct ring_copy {
	const uint8_t *bytes;
	size_t size;
	uint64_t offset; /* In the ring, give or take whole laps. */
};

struct overlap {
	size_t size;     /* To drop from the newer copy. */
	bool is_certain; /* The rest follows the older copy with nothing lost. */
};

struct overlap overlap_of_pt(struct ring_copy older, struct ring_copy newer);
struct overlap overlap_of_bts(struct ring_copy older, struct ring_copy newer);

#endif

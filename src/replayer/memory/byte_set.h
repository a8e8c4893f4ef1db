/* A set of scattered bytes of memory, with a bit for each. All zeros is empty. */
#ifndef BACKTRAIL_REPLAYER_MEMORY_BYTE_SET_H
#define BACKTRAIL_REPLAYER_MEMORY_BYTE_SET_H

#include "replay/base/hash_map.h"
#include "replay/values/values.h"

struct page_bits {
	uint64_t words[RECORDED_PAGE_SIZE / 64];
};

struct byte_set {
	struct hash_map pages; /* By address: an index in BITS from 1, or that it is whole. */
	VECTOR(struct page_bits) bits;
};

void byte_set_deinit(struct byte_set *set);
MUST_CHECK struct bkt_error *byte_set_copy(const struct byte_set *set, struct byte_set *ret);
MUST_CHECK struct bkt_error *byte_set_add(struct byte_set *set, struct page_range range);
MUST_CHECK struct bkt_error *byte_set_remove(struct byte_set *set, struct page_range range);

/* The first address in RANGE that is not in SET, or its end. */
uint64_t byte_set_first_missing(const struct byte_set *set, struct page_range range);

#endif

/* An address space at one moment: which mapping lies where. All zeros is an empty space. */
#ifndef BACKTRAIL_IMAGE_SPACE_H
#define BACKTRAIL_IMAGE_SPACE_H

#include "replay/base/vector.h"
#include "replay/image/common/symbol.h"

struct space_range {
	uint64_t start;
	uint64_t end;
	mapping_id mapping;
	bool executable;
	bool changing; /* Writable or shared: its bytes can change at any time. */
};

struct space {
	VECTOR(struct space_range) ranges; /* Sorted, and without overlap. */
};

void space_deinit(struct space *space);

/* Adds RANGE in place of whatever it overlaps. */
MUST_CHECK struct bkt_error *space_insert(struct space *space, struct space_range range);

MUST_CHECK struct bkt_error *space_copy(struct space *to, const struct space *from);

/* The index of the range that holds ADDRESS, or else of the next one; it may be the count. */
size_t space_index_from(const struct space *space, uint64_t address);

/* The range that holds ADDRESS, or NULL. */
const struct space_range *space_find(const struct space *space, uint64_t address);

/* The mapping at ADDRESS, or 0. */
mapping_id space_mapping_at(const struct space *space, uint64_t address);

#endif

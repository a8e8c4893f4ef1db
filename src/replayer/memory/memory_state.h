/* What an address space holds at one moment, with each page named by its content. */
#ifndef BACKTRAIL_REPLAYER_MEMORY_MEMORY_STATE_H
#define BACKTRAIL_REPLAYER_MEMORY_MEMORY_STATE_H

#include "src/process/pages/pagemap.h"
#include "src/replayer/memory/byte_set.h"

typedef VECTOR(struct memory_region) memory_region_vector;

/*
 * Both lists are sorted. A page that is not listed holds zeros, or in a mapped file is unknown. The
 * content 0 stands for a page of the replay process that has been written and not yet hashed.
 */
struct memory_state {
	memory_region_vector regions;
	checkpoint_page_vector pages;

	/* A checkpoint has neither. */
	page_range_vector buffers; /* Foreign bytes in regions that are not. */
	struct byte_set accessed;  /* The foreign bytes that are known. */
};

static inline struct page_range region_range(const struct memory_region *region)
{
	return (struct page_range){ region->start, region->end };
}

static inline struct page_range ranges_intersect(struct page_range left, struct page_range right)
{
	return (struct page_range){ MAX(left.start, right.start), MIN(left.end, right.end) };
}

static inline bool ranges_overlap(struct page_range left, struct page_range right)
{
	return left.start < right.end && right.start < left.end;
}

/* BKT_ERROR_BAD_DATA unless RANGE is whole pages that a program can have. */
MUST_CHECK struct bkt_error *check_recorded_range(struct page_range range);

void memory_state_deinit(struct memory_state *state);
MUST_CHECK struct bkt_error *memory_state_copy(const struct memory_state *state,
					       struct memory_state *ret);
MUST_CHECK struct bkt_error *memory_state_of_checkpoint(struct values *values, size_t index,
							struct memory_state *ret);

/* Appends the stored pages of the file that REGION maps, if any. */
MUST_CHECK struct bkt_error *list_file_pages(struct values *values,
					     const struct memory_region *region,
					     checkpoint_page_vector *ret);

/* The one of the COUNT sorted REGIONS that holds ADDRESS, or NULL. */
const struct memory_region *find_region(const struct memory_region *regions, size_t count,
					uint64_t address);

static inline const struct memory_region *memory_state_region(const struct memory_state *state,
							      uint64_t address)
{
	return find_region(state->regions.items, state->regions.count, address);
}

/* The index of the first page at or above ADDRESS. */
size_t memory_state_page_index(const struct memory_state *state, uint64_t address);

/* Whether we know the bytes of the page that holds ADDRESS. */
bool memory_state_knows(const struct memory_state *state, uint64_t address);

/* Appends the parts of RANGE whose bytes we know. The replay process maps just those. */
MUST_CHECK struct bkt_error *memory_state_known_ranges(const struct memory_state *state,
						       struct page_range range,
						       page_range_vector *ret);

/* Appends the regions and pages in RANGE to PART. */
MUST_CHECK struct bkt_error *memory_state_slice(const struct memory_state *state,
						struct page_range range, struct memory_state *part);

/* What lies in RANGE gives way to the sorted items, which lie within it. */
MUST_CHECK struct bkt_error *memory_state_replace_regions(struct memory_state *state,
							  struct page_range range,
							  const memory_region_vector *regions);
MUST_CHECK struct bkt_error *memory_state_replace_pages(struct memory_state *state,
							struct page_range range,
							const checkpoint_page_vector *pages);

/* Lays the sorted PAGES over those of STATE. */
MUST_CHECK struct bkt_error *memory_state_overlay(struct memory_state *state,
						  const checkpoint_page_vector *pages);

/* Whether a page that both know differs, with no byte that is foreign in LEFT. *ADDRESS is the
 * first that does. */
bool memory_states_differ(const struct memory_state *left, const struct memory_state *right,
			  uint64_t *address);

#endif

/*
 * Copies of the pages that the next checkpoint is to have. They can be made while the program runs,
 * as in the live migration of a virtual machine: a page that is written after the scan that listed
 * it shows in the next scan, and is copied again.
 */
#ifndef BACKTRAIL_RECORDER_MEMORY_PAGE_COPIES_H
#define BACKTRAIL_RECORDER_MEMORY_PAGE_COPIES_H

#include "src/process/pages/page_tracker.h"

/* Set VALUES and TRACKER, and zero the rest. */
struct page_copies {
	struct values *values;
	struct page_tracker *tracker;
	checkpoint_page_vector pages; /* Each is held. Content 0 is yet to be copied. */
	size_t tried;                 /* Of PAGES. */
	bool needs_plan;
	page_range_vector outdated;
};

void page_copies_deinit(struct page_copies *copies);

/* Must be told of all that each scan finds, and of writes that no scan sees. */
MUST_CHECK struct bkt_error *page_copies_outdate(struct page_copies *copies,
						 const page_range_vector *written);

/* Begins a round for a checkpoint that is to have the pages in WANTED. Returns how many it copies.
 */
size_t page_copies_begin_round(struct page_copies *copies, const page_range_vector *wanted);

/* Copies those that are still WANTED, up to DEADLINE on the monotonic clock. */
MUST_CHECK struct bkt_error *page_copies_make(struct page_copies *copies,
					      const page_range_vector *wanted, int64_t deadline);

static inline bool page_copies_are_made(const struct page_copies *copies)
{
	return !copies->needs_plan && copies->tried == copies->pages.count;
}

/* Hands the copies over, with their references. Pages that could not be read are left out. */
checkpoint_page_vector page_copies_take(struct page_copies *copies);

#endif

/*
 * Which pages of a process have been written since they were last scanned. The kernel tells us,
 * through asynchronous write protection (Linux 6.7); or else we compare a hash of each page.
 */
#ifndef BACKTRAIL_PROCESS_PAGES_PAGE_TRACKER_H
#define BACKTRAIL_PROCESS_PAGES_PAGE_TRACKER_H

#include "src/process/pages/pagemap.h"
#include "src/process/process.h"

struct page_tracker;

/*
 * For one address space. TASK is stopped, and makes the calls userfaultfd and close for us; if it
 * cannot, we hash. With BACKTRAIL_PAGE_TRACKER=hash we do as on a kernel without PAGEMAP_SCAN.
 */
MUST_CHECK struct bkt_error *page_tracker_create(struct task *task, struct page_tracker **ret);
void page_tracker_destroy(struct page_tracker *tracker);

/*
 * Appends the pages of SET in RANGE that were written, by the process, its system calls or us. Any
 * that has not been scanned before counts as written; one that no longer exists does not. SET is
 * PAGES_COPIED for a private mapping of a file. The process does not run meanwhile.
 */
MUST_CHECK struct bkt_error *page_tracker_scan(struct page_tracker *tracker,
					       struct page_range range, enum page_set set,
					       page_range_vector *ret);

/* Appends all the pages of SET in RANGE, and has no effect on a scan. */
MUST_CHECK struct bkt_error *page_tracker_find(struct page_tracker *tracker,
					       struct page_range range, enum page_set set,
					       page_range_vector *ret);

/* Whether a scan also finds a page whose writes have left it as it was. */
bool page_tracker_sees_all_writes(const struct page_tracker *tracker);

/* Must be told of pages that were unmapped, replaced, discarded or moved, before the next scan. */
void page_tracker_forget(struct page_tracker *tracker, struct page_range range);

/* Before mremap, which fails across mappings that our tracking has kept from merging. */
void page_tracker_release(struct page_tracker *tracker, struct page_range range);

/* Before the process calls userfaultfd, as only one can have a page. We hash from then on. */
void page_tracker_give_way(struct page_tracker *tracker);

/* For a child of ours that lives on: its copies of our descriptors would keep pages protected. */
void page_trackers_close_in_child(void);

typedef struct bkt_error *page_visitor(void *context, uint64_t address,
				       const uint8_t bytes[RECORDED_PAGE_SIZE]);

/* Reads the pages of RANGES in bulk, whatever their rights. Those that cannot be are left out. */
MUST_CHECK struct bkt_error *page_tracker_read(struct page_tracker *tracker,
					       const page_range_vector *ranges, page_visitor *visit,
					       void *context);

#endif

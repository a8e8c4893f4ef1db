/* What /proc/PID/pagemap says about which pages a process has. */
#ifndef BACKTRAIL_PROCESS_PAGES_PAGEMAP_H
#define BACKTRAIL_PROCESS_PAGES_PAGEMAP_H

#include <sys/types.h>

#include "replay/values/values.h"

/* Each has only pages that exist, in memory or in swap. */
enum page_set {
	PAGES_TOUCHED,
	PAGES_COPIED, /* Those that are not a file's own. */
};

struct pagemap {
	int fd;
	bool can_scan; /* The kernel has PAGEMAP_SCAN, which skips empty ranges at no cost. */
};

MUST_CHECK struct bkt_error *pagemap_open(struct pagemap *pagemap, pid_t tid);
void pagemap_close(struct pagemap *pagemap);

/* These append to *RET, by rising address. */

MUST_CHECK struct bkt_error *pagemap_find(const struct pagemap *pagemap, struct page_range range,
					  enum page_set set, page_range_vector *ret);

/* Finds those that are not write-protected, and protects them. A userfaultfd has RANGE. */
MUST_CHECK struct bkt_error *pagemap_protect_written(const struct pagemap *pagemap,
						     struct page_range range, enum page_set set,
						     page_range_vector *ret);

/* Lengthens the last range instead, if RANGE begins at its end. */
MUST_CHECK struct bkt_error *page_ranges_append(page_range_vector *ranges, struct page_range range);

#endif

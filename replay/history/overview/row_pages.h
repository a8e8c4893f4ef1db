/* A page of rows before or after an instruction. */
#ifndef BACKTRAIL_HISTORY_OVERVIEW_ROW_PAGES_H
#define BACKTRAIL_HISTORY_OVERVIEW_ROW_PAGES_H

#include "replay/history/overview/folding.h"

/* All zeros is empty. */
struct row_page {
	listed_line_vector lines;
	bool cuts_fold; /* It ends within a loop that would have taken too long to count. */
};

/*
 * Adds COUNT lines that lie beyond instruction *BOUNDARY to that side of PAGE, and moves *BOUNDARY
 * past them. There are fewer at the end of the history, and more where a fold has to be whole.
 */
MUST_CHECK struct bkt_error *row_page_extend(struct row_page *page, const struct row_source *source,
					     enum direction direction, uint64_t count,
					     uint64_t *boundary);

#endif

/*
 * A mapping that is made beside one that we track does not merge with it as it would untraced. Once
 * both have pages they never will, and mremap fails across them.
 */
#ifndef BACKTRAIL_RECORDER_MEMORY_MERGE_H
#define BACKTRAIL_RECORDER_MEMORY_MERGE_H

#include "src/process/pages/page_tracker.h"

/* RANGE is private and anonymous, has the same rights throughout, and is not tracked. */
MUST_CHECK struct bkt_error *merge_mappings(struct task *task, struct page_tracker *tracker,
					    struct page_range range);

#endif

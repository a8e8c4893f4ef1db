/* Questions about a whole history: how often code ran, and where the segments of some kind are. */
#ifndef BACKTRAIL_HISTORY_QUERY_QUERY_H
#define BACKTRAIL_HISTORY_QUERY_QUERY_H

#include "replay/history/query/cursor.h"

/* A page of the times that some code ran. */
struct code_hits {
	uint64_t total;
	u64_vector numbers; /* Instruction numbers, rising. The caller frees it. */
};

/*
 * Counts the recorded instructions that lie in RANGES, and lists at most PAGE_SIZE of them after
 * the first SKIPPED. To page without counting again, use cursor_find_code().
 */
MUST_CHECK struct bkt_error *history_count_code(struct history *history,
						const struct code_range *ranges, size_t range_count,
						uint64_t skipped, size_t page_size,
						const struct observer *observer,
						struct code_hits *ret);

/* Which rows of the call history to show. Gaps always pass. */
struct segment_filter {
	int64_t max_level;                                           /* INT64_MAX for any. */
	bool (*shows_function)(void *context, function_id function); /* NULL for all. */
	void *context;
};

/*
 * The nearest segment that passes FILTER, from segment NUMBER itself on, among those with a
 * recorded instruction. *RET is 0 if there is none.
 */
MUST_CHECK struct bkt_error *history_find_segment(struct history *history, uint64_t number,
						  enum direction direction,
						  const struct segment_filter *filter,
						  const struct observer *observer, uint64_t *ret);

/* Of the segments that pass FILTER. *RET is the history's own lowest level if there are none. */
MUST_CHECK struct bkt_error *history_lowest_level(struct history *history,
						  const struct segment_filter *filter,
						  const struct observer *observer, int64_t *ret);

#endif

/* Compares the paths that two runs of one build took. It needs only their histories. */
#ifndef BACKTRAIL_COMPARE_COMPARE_H
#define BACKTRAIL_COMPARE_COMPARE_H

#include "replay/compare/difference.h"
#include "replay/history/query/cursor.h"

struct compared_trace {
	struct trace *trace;
	const char *name; /* For messages. */
	/* If there are any, each thread is compared from the first time that it reaches one. */
	const struct code_range *starts;
	size_t start_count;
};

struct compare_options {
	struct compared_trace traces[SIDES];
	bool owns_libraries; /* Branches in system code count too. */
	uint64_t limit;      /* Of differences. */
};

/* Fails if the builds differ, or if no thread can be compared. *RET starts empty. */
MUST_CHECK struct bkt_error *compare_traces(const struct compare_options *options,
					    struct comparison *ret);
void comparison_deinit(struct comparison *comparison);

/* Whether it has found anything: a difference, or code or a thread that only one run has. */
bool comparison_differs(const struct comparison *comparison);

#endif

/* What a recording has kept of one mapping, in run-time addresses. All zeros is nothing. */
#ifndef BACKTRAIL_IMAGE_RESTORED_H
#define BACKTRAIL_IMAGE_RESTORED_H

#include "replay/image/common/symbol.h"

struct restored_function {
	uint64_t start;
	uint64_t end;
	function_id id;
};

struct restored_line {
	uint64_t start;
	struct source_line line;
};

struct restored_alias {
	function_id id;
	const char *symbol;
};

struct restored {
	VECTOR(struct restored_function) functions;
	VECTOR(struct restored_alias) aliases; /* By rising id. */
	VECTOR(struct restored_line) lines;
	inlined_call_vector calls; /* Sorted by START, then DEPTH. */
	uint64_t longest_call;
	bool needs_sorting;
};

void restored_deinit(struct restored *restored);

/* The function at ADDRESS, or 0; the answer is the same up to *LIMIT. */
function_id restored_function_at(struct restored *restored, uint64_t address, uint64_t *limit);

/* The line at ADDRESS. If there is none, only END is set: there is none before that either. */
bool restored_line_at(struct restored *restored, uint64_t address, struct source_line *ret);

/* Adds the inlined calls that overlap START to END. */
MUST_CHECK struct bkt_error *restored_calls_in(struct restored *restored, uint64_t start,
					       uint64_t end, inlined_call_vector *calls);

#endif

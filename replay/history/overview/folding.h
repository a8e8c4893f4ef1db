/* Rows, with what repeats listed once and counted. */
#ifndef BACKTRAIL_HISTORY_OVERVIEW_FOLDING_H
#define BACKTRAIL_HISTORY_OVERVIEW_FOLDING_H

#include "replay/history/overview/rows.h"

enum {
	/* The most lines that can repeat as one. */
	MAX_FOLDED_LINES = 64,
	/* Twice is quicker to read than to work out. */
	MIN_REPEATS = 3,
};

/* A row; or, if TIMES is not 0, the word that the SPAN lines before it ran so many times. */
struct listed_line {
	struct row row;
	uint64_t times;
	uint32_t span;
	bool begins_item;
};

typedef VECTOR(struct listed_line) listed_line_vector;

struct item_reader {
	const struct row_source *source;
	/* An item is one row, or all the lines of a fold. Setting IS_DONE ends the reading. */
	struct bkt_error *(*take)(void *context, const struct listed_line *lines, size_t count);
	void *context;
	bool is_done;

	uint64_t max_rows;   /* To go through one by one. 0 is no limit. */
	uint64_t stopped_at; /* Where MAX_ROWS ran out, or 0. */
};

/* Reads instructions FIRST up to END. It folds only if the source asks for that. */
MUST_CHECK struct bkt_error *items_read(struct item_reader *reader, uint64_t first, uint64_t end);

#endif

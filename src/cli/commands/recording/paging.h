/* Which part of a history a command shows: GDB's ranges, and the page that + and - move. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_PAGING_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_PAGING_H

#include "src/cli/prompt/session.h"

struct pager {
	struct session *session;
	enum history_kind kind;
	struct history *history;
	uint64_t first; /* The numbers that can be listed, from FIRST up to END. */
	uint64_t end;
	uint64_t last_valid; /* A range can start at the end position too. */
	uint64_t present;    /* The replay position, or END. */
	uint64_t after_present;
	/*
	 * Moves *BOUNDARY past at most *ROWS rows, and takes those that there were from *ROWS. NULL
	 * if each number is a row.
	 */
	struct bkt_error *(*pass_rows)(struct pager *pager, enum direction direction,
				       uint64_t *boundary, uint64_t *rows);
	/* NULL if pages count as ranges do. Otherwise it turns a number into the boundary before
	 * it. */
	struct bkt_error *(*to_boundary)(const struct pager *pager, uint64_t *number);
};

/* Numbers from BEGIN up to END. */
struct page {
	uint64_t begin;
	uint64_t end;
	bool is_range; /* Both ends were given, so no rows have been passed. */
};

MUST_CHECK struct bkt_error *pager_init(struct pager *pager, struct session *session,
					enum history_kind kind);

/* The page that ARGS ask for, which is remembered for + and -. At either end it says so, and is
 * empty. */
MUST_CHECK struct bkt_error *pager_turn(struct pager *pager, const char *args, struct page *ret);

/* An empty page of the selected thread's HISTORY as it is now, and whether SHOWN is of that. */
struct shown_page shown_page_of(const struct session *session, struct history *history,
				enum history_kind kind);
bool shown_page_is_current(const struct shown_page *shown, const struct session *session,
			   struct history *history);

void print_end_of_record(struct session *session, enum direction direction);

MUST_CHECK struct bkt_error *number_was_dropped(enum history_kind kind, uint64_t number,
						uint64_t lowest);

#endif

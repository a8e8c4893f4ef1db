/* Pages of a history whose rows are not its numbers: some are hidden, added or folded. */
#ifndef BACKTRAIL_CLI_COMMANDS_RECORDING_ROW_LISTING_H
#define BACKTRAIL_CLI_COMMANDS_RECORDING_ROW_LISTING_H

#include "replay/history/overview/row_pages.h"
#include "src/cli/commands/recording/paging.h"

/* Set SOURCE, PRINT_ROW and CONTEXT after row_listing_init(). Its pages count in instructions. */
struct row_listing {
	struct pager pager;
	struct row_source source;
	row_taker *print_row;
	void *context;

	struct row_page page; /* The lines, unless they are printed as they are read. */
	bool is_unlimited;
};

MUST_CHECK struct bkt_error *row_listing_init(struct row_listing *listing, struct session *session,
					      enum history_kind kind);
void row_listing_deinit(struct row_listing *listing);

/* PAGE is from the listing's pager. */
MUST_CHECK struct bkt_error *row_listing_print(struct row_listing *listing, struct page page);

#endif

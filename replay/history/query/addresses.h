/* A whole history as a list of addresses, for comparing a short one with what really ran. */
#ifndef BACKTRAIL_HISTORY_QUERY_ADDRESSES_H
#define BACKTRAIL_HISTORY_QUERY_ADDRESSES_H

#include "replay/history/history.h"

enum {
	GAP_ADDRESS = 0,
};

/* Appends the address of each instruction, and GAP_ADDRESS for each gap. */
MUST_CHECK struct bkt_error *history_list_addresses(struct history *history, u64_vector *addresses);

#endif

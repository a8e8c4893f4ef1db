/* Sets of pages or bytes, as sorted ranges that neither overlap nor touch. */
#ifndef BACKTRAIL_PROCESS_PAGES_RANGE_SET_H
#define BACKTRAIL_PROCESS_PAGES_RANGE_SET_H

#include "src/process/pages/pagemap.h"

#define ALL_PAGES ((struct page_range){ 0, UINT64_MAX })

MUST_CHECK struct bkt_error *range_set_add(page_range_vector *set, struct page_range range);
MUST_CHECK struct bkt_error *range_set_add_all(page_range_vector *set,
					       const page_range_vector *other);
MUST_CHECK struct bkt_error *range_set_remove(page_range_vector *set, struct page_range range);

/* RET is empty, and gets what is in SET and not in OTHER. */
MUST_CHECK struct bkt_error *range_set_subtract(const page_range_vector *set,
						const page_range_vector *other,
						page_range_vector *ret);

bool range_set_holds(const page_range_vector *set, struct page_range range);
bool range_set_overlaps(const page_range_vector *set, struct page_range range);

#endif

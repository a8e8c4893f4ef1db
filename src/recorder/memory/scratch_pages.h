/* A temporary file of pages that may never be wanted. Freed slots are used again. */
#ifndef BACKTRAIL_RECORDER_MEMORY_SCRATCH_PAGES_H
#define BACKTRAIL_RECORDER_MEMORY_SCRATCH_PAGES_H

#include "replay/values/values.h"

struct scratch_pages;

MUST_CHECK struct bkt_error *scratch_pages_create(struct scratch_pages **ret);
void scratch_pages_destroy(struct scratch_pages *scratch);

/* *RET is the slot. A page of zeros takes no room. */
MUST_CHECK struct bkt_error *scratch_pages_put(struct scratch_pages *scratch,
					       const uint8_t bytes[RECORDED_PAGE_SIZE],
					       uint32_t *ret);

/* Moves the page in SLOT to VALUES. */
MUST_CHECK struct bkt_error *scratch_pages_store(struct scratch_pages *scratch, uint32_t slot,
						 struct values *values, page_id *ret);

void scratch_pages_free(struct scratch_pages *scratch, uint32_t slot);

#endif

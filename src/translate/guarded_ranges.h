/*
 * The ranges that hold code or our own memory, for the runtime. A thread may change any other
 * mapping without asking. They may cover too much, which only costs a request.
 */
#ifndef BACKTRAIL_TRANSLATE_GUARDED_RANGES_H
#define BACKTRAIL_TRANSLATE_GUARDED_RANGES_H

#include "replay/image/space.h"
#include "src/translate/x86/runtime.h"

/* Both take effect at once, while threads run. */
void guarded_ranges_add(struct guarded_ranges *table, struct extent extent);
void guarded_ranges_reset(struct guarded_ranges *table, const struct extent *own, size_t own_count,
			  const struct space *space);

#endif

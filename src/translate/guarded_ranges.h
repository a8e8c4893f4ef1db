/*
 * The ranges that hold code or our own memory, for the runtime. A thread may change any other
 * mapping without asking. They may cover too much, which only costs a request.
 */
#ifndef BACKTRAIL_TRANSLATE_GUARDED_RANGES_H
#define BACKTRAIL_TRANSLATE_GUARDED_RANGES_H

#include "replay/image/space.h"
#include "src/translate/guest_memory.h"

/* Both take effect at once, while threads run. */
void guarded_ranges_add(struct guest_memory *memory, struct extent extent);
void guarded_ranges_reset(struct guest_memory *memory, const struct space *space);

#endif

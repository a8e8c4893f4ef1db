/* Where system code can enter the program's own. */
#ifndef BACKTRAIL_IMAGE_READABLE_OWN_ENTRIES_H
#define BACKTRAIL_IMAGE_READABLE_OWN_ENTRIES_H

#include "replay/image/image.h"

/*
 * The start of each own function in MAPPING that has debug information, and of each range of own
 * code that was inlined into system code. The first call reads all of that information.
 */
MUST_CHECK struct bkt_error *image_own_entries(struct image *image, mapping_id mapping,
					       const u64_vector **ret);

#endif

/* The memory that an image gathers as a program loads and unloads code, and giving it back. */
#ifndef BACKTRAIL_IMAGE_UNUSED_H
#define BACKTRAIL_IMAGE_UNUSED_H

#include "replay/image/image.h"
#include "replay/image/space.h"

/* In bytes: the lists of modules, mappings, functions and names, which never shrink. */
uint64_t image_table_size(const struct image *image);

/* An estimate of the bytes that are held for files that are not in SPACE. */
uint64_t image_unmapped_size(struct image *image, const struct space *space);

/*
 * Closes each file of which no mapping is USED, which has an item for each. Its ids stay valid, but
 * name nothing. A file whose debug information has been asked for stays, as its strings may be
 * held.
 */
void image_release_unused(struct image *image, const bool *used);

#endif

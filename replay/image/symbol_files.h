/* Files that have moved since a recording was made, or that were not there at the time. */
#ifndef BACKTRAIL_IMAGE_SYMBOL_FILES_H
#define BACKTRAIL_IMAGE_SYMBOL_FILES_H

#include "replay/image/image.h"

/* From now on, what the disk lacks is fetched from the servers in $DEBUGINFOD_URLS. */
void image_use_debuginfod(struct image *image);
bool image_fetches(const struct image *image);

/* Files are looked for under PATH first. An empty one stands for none, which reads as NULL. */
MUST_CHECK struct bkt_error *image_set_sysroot(struct image *image, const char *path);
const char *image_sysroot(const struct image *image);

/* PATH is a module's ELF file, stripped or not, or its debug file. */
MUST_CHECK struct bkt_error *image_give_file(struct image *image, const char *path);

/* Whether ERROR, from that, says only that no module has the file's build ID. */
static inline bool image_refused_file(const struct bkt_error *error)
{
	return error && error->code == BKT_ERROR_NOT_FOUND && !error->errnum;
}

/* Call after those, if the image has been used: modules look again for what they lack. */
void image_look_again(struct image *image);

/*
 * If MAPPING was recorded without lines, and its files have symbols now, those take the place of
 * what was recorded. Functions keep their ids. Returns whether that happened.
 */
bool image_adopt_symbols(struct image *image, mapping_id mapping);

/* Where a copy from debuginfod is of the source that a line has as its PATH; or NULL. */
const char *image_fetch_source(struct image *image, const char *path);

#endif

/* Code that the user names, with --elf and --raw. */
#ifndef BACKTRAIL_FORMAT_CODE_FILES_H
#define BACKTRAIL_FORMAT_CODE_FILES_H

#include "replay/format/open.h"

/* Adds FILE to SPACE, in place of what it overlaps. */
MUST_CHECK struct bkt_error *code_file_map(struct image *image, const struct code_file *file,
					   struct space *space, mapping_id *ret);

#endif

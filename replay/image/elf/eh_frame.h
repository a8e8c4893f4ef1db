/* The bounds of functions that have no symbols, from the unwind tables that stripping leaves. */
#ifndef BACKTRAIL_IMAGE_ELF_EH_FRAME_H
#define BACKTRAIL_IMAGE_ELF_EH_FRAME_H

#include "replay/image/common/range.h"
#include "replay/image/elf/elf_file.h"

/* Gives them sorted. A damaged table gives those before the damage. */
MUST_CHECK struct bkt_error *eh_frame_read(const struct elf_file *file, range_vector *functions);

#endif

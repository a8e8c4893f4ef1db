/* Names for PLT entries, which have no symbols of their own. */
#ifndef BACKTRAIL_IMAGE_ELF_PLT_H
#define BACKTRAIL_IMAGE_ELF_PLT_H

#include "replay/image/common/names.h"
#include "replay/image/elf/elf_file.h"
#include "replay/image/elf/elf_symbol.h"

/* Adds "NAME@plt" for each entry, by the relocation of the GOT slot that it jumps through. */
MUST_CHECK struct bkt_error *plt_read(const struct elf_file *file, struct names *names,
				      elf_symbol_vector *symbols);

#endif

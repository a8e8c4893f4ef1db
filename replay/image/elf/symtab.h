/* A module's ELF symbols and PLT entries, by address. */
#ifndef BACKTRAIL_IMAGE_ELF_SYMTAB_H
#define BACKTRAIL_IMAGE_ELF_SYMTAB_H

#include "replay/image/common/names.h"
#include "replay/image/common/range.h"
#include "replay/image/elf/elf_file.h"
#include "replay/image/elf/elf_symbol.h"

/* DEBUG_FILE may be NULL. The names last as long as the files and NAMES do. */
MUST_CHECK struct bkt_error *symtab_read(const struct elf_file *file,
					 const struct elf_file *debug_file, struct names *names,
					 elf_symbol_vector *symbols);

/*
 * The symbol that holds ADDRESS, or NULL; among aliases, the one that GDB prints. The answer is
 * the same up to the end of *EXTENT. For NULL that is the whole hole between symbols.
 */
const struct elf_symbol *symtab_find(const elf_symbol_vector *symbols, uint64_t address,
				     struct range *extent);

#endif

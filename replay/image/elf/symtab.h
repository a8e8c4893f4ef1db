/* A module's ELF symbols and PLT entries, by address. */
#ifndef BACKTRAIL_IMAGE_ELF_SYMTAB_H
#define BACKTRAIL_IMAGE_ELF_SYMTAB_H

#include "replay/image/elf/elf_file.h"
#include "replay/image/lookup.h"
#include "replay/image/names.h"
#include "replay/image/range.h"

struct elf_symbol {
	uint64_t address;
	uint64_t end; /* For one without a size: the next symbol, or the end of its section. */
	const char *name;
	uint32_t last_sized; /* One more than the index of the nearest with a size, up to here. */
	enum symbol_kind kind;
	bool has_size;
	bool is_global;
	bool is_from_debug_file;
};

typedef VECTOR(struct elf_symbol) elf_symbol_vector;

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

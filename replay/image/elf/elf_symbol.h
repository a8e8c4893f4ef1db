/* An entry of a symbol table or of the PLT. */
#ifndef BACKTRAIL_IMAGE_ELF_ELF_SYMBOL_H
#define BACKTRAIL_IMAGE_ELF_ELF_SYMBOL_H

#include "replay/image/common/symbol.h"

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

#endif

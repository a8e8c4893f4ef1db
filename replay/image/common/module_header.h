/* What identifies a module, and what its ELF headers say. */
#ifndef BACKTRAIL_IMAGE_COMMON_MODULE_HEADER_H
#define BACKTRAIL_IMAGE_COMMON_MODULE_HEADER_H

#include "replay/image/isa/arch.h"

enum {
	MAX_BUILD_ID_SIZE = 64,
};

struct build_id {
	uint8_t size; /* 0 if there is none. */
	uint8_t bytes[MAX_BUILD_ID_SIZE];
};

/* What a module's ELF headers say. All zeros if it has none. */
struct module_header {
	bool is_elf;
	bool has_isa; /* False for a machine that we do not know. */
	enum isa isa;
	bool is_relocatable;     /* A shared library, or a position-independent program. */
	uint64_t entry;          /* The module's own address: add a bias. */
	uint64_t dynamic;        /* The address of PT_DYNAMIC, or 0. */
	const char *interpreter; /* PT_INTERP, or NULL. */
	uint64_t start;          /* The module's own addresses, over all loaded segments. */
	uint64_t end;
};

#endif

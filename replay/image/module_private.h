/* One source of code, and what has been read of it so far. Private to replay/image. */
#ifndef BACKTRAIL_IMAGE_MODULE_PRIVATE_H
#define BACKTRAIL_IMAGE_MODULE_PRIVATE_H

#include "replay/image/dwarf/debug_info.h"
#include "replay/image/elf/symtab.h"
#include "replay/image/module.h"
#include "replay/image/perf_map.h"

/* What the modules of one image share. */
struct module_context {
	const struct observer *observer;
	const char *debug_directory;
	const char *sysroot; /* Or NULL. */
	struct file_keeper keeper;
	struct fetcher fetcher;
	struct hash_map fetched_sources; /* From one of NAMES to another, which may be empty. */
	struct names names;
};

/* The parts that are read when first needed. */
enum module_part {
	PART_FILE = 1 << 0,
	PART_DEBUG_FILE = 1 << 1,
	PART_SYMBOLS = 1 << 2,
	PART_FRAME_BOUNDS = 1 << 3,
	PART_DEBUG_INFO = 1 << 4,
	PART_CFI = 1 << 5,
};

struct module {
	struct module_context *context;
	const char *path;
	enum module_kind kind;
	struct build_id build_id;
	bool is_restored;
	bool uses_kept_copy;
	bool lacks_code; /* FILE is a debug file, for want of a better one. */
	bool has_reported_change;
	bool is_used; /* For unused.c to work with. */
	unsigned tried_parts;

	/* What the user has named for it, or NULL. */
	const char *given_code;
	const char *given_symbols;

	struct elf_file *file;
	struct elf_file *debug_file;
	elf_symbol_vector symbols;
	range_vector frame_bounds;
	struct debug_info debug_info;
	Dwarf_CFI *cfi;
	struct perf_map perf_map;
};

/* NULL if memory ran out. */
struct module *module_create(struct module_context *context, const char *path,
			     enum module_kind kind);
void module_destroy(struct module *module);

/* Frees what has been read, and leaves only its path and build ID. */
void module_release(struct module *module);

/* Has it look again for the files that it lacks. What it has given out stays valid. */
void module_look_again(struct module *module);

/* Whether its files have more than the symbols that the dynamic linker needs. */
bool module_is_unstripped(struct module *module);

/* False for a debug file, which has the same build ID but no bytes for the code. */
bool module_can_load(const struct elf_file *file);

/* Each of these gives NULL for a NULL module, and for one without that part. */
struct elf_file *module_file(struct module *module);
const elf_symbol_vector *module_symbols(struct module *module);
struct debug_info *module_debug_info(struct module *module);
Dwarf_CFI *module_cfi(struct module *module);

/*
 * False if its strings show that the debug information has no such identifier or source file.
 * Expanding all of the C library's would take longer than the rest of start-up.
 */
bool module_may_have_name(struct module *module, const char *identifier, size_t length);
bool module_may_have_file(struct module *module, const char *base_name);

/* The function at the module's own ADDRESS, all zeros if there is none; the same up to *LIMIT. */
MUST_CHECK struct bkt_error *module_function_at(struct module *module, uint64_t address,
						struct function *ret, uint64_t *limit);

#endif

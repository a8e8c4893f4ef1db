/*
 * All the code that a trace refers to, over all of its time, so old history keeps its names after
 * dlclose and exec. Strings that it gives out last as long as it does, but see unused.h. Lookups
 * fill caches, so only one thread may use an image at a time.
 */
#ifndef BACKTRAIL_IMAGE_IMAGE_H
#define BACKTRAIL_IMAGE_IMAGE_H

#include <sys/types.h>

#include "replay/base/observer.h"
#include "replay/image/isa/arch.h"

enum {
	MAX_BUILD_ID_SIZE = 64,
};

struct image;

/* One file, or other source of code, with its symbols and lines. The image owns it. */
struct module;

/* Names a module at one load address. 0 is memory of which nothing is known. */
typedef uint32_t mapping_id;

struct mapping {
	struct module *module; /* NULL for mapping 0. */
	uint64_t bias;         /* Run-time address less the module's own. */
};

/* Names a function in one mapping. Each mapping has one more for the code outside all others. */
typedef uint32_t function_id;

struct function {
	const char *symbol; /* As linked; NULL where only unwind tables, or nothing, tell of it. */
	uint64_t start;     /* Run-time addresses; both 0 for the code outside all functions. */
	uint64_t end;
	mapping_id mapping;
};

struct source_line {
	const char *file; /* As the compiler was given it: what GDB prints. */
	const char *path; /* Where to look for the text. */
	uint32_t line;
	uint64_t start; /* The run-time addresses of this line-table entry. */
	uint64_t end;
	bool is_statement;
};

MUST_CHECK struct bkt_error *image_create(const struct observer *observer, struct image **ret);
void image_destroy(struct image *image);

/* Where separate debug files are, in place of /usr/lib/debug. Set it before adding modules. */
MUST_CHECK struct bkt_error *image_set_debug_directory(struct image *image, const char *path);

/*
 * The module for the regular file at OPEN_PATH, shown as PATH. The file is held open or copied,
 * so it may be deleted or replaced afterwards; the same file gives the same module. It need not be
 * ELF. Symbols and lines are read when first needed.
 */
MUST_CHECK struct bkt_error *image_add_file(struct image *image, const char *path,
					    const char *open_path, struct module **ret);

/* A module from a copy of BYTES: an ELF image such as the vDSO, or raw code. */
MUST_CHECK struct bkt_error *image_add_memory(struct image *image, const char *name,
					      const void *bytes, size_t size, struct module **ret);

/* A module with a name and no bytes: a file that could not be found. */
MUST_CHECK struct bkt_error *image_add_missing(struct image *image, const char *path,
					       struct module **ret);

/* The module for generated code, named by the growing perf map at PERF_MAP_PATH if it exists. */
MUST_CHECK struct bkt_error *image_add_generated(struct image *image, const char *perf_map_path,
						 struct module **ret);

/* MODULE with FILE_OFFSET mapped at ADDRESS, in its code. The same load gives the same id. */
MUST_CHECK struct bkt_error *image_map(struct image *image, struct module *module, uint64_t address,
				       uint64_t file_offset, mapping_id *ret);

/* MODULE moved by BIAS: 0 for a program that has not started. The same load gives the same id. */
MUST_CHECK struct bkt_error *image_map_with_bias(struct image *image, struct module *module,
						 uint64_t bias, mapping_id *ret);

struct mapping image_mapping(const struct image *image, mapping_id id);
size_t image_mapping_count(const struct image *image);

/* These values are saved in .trail files. */
enum module_kind {
	MODULE_FILE,
	MODULE_MEMORY,
	MODULE_MISSING,
	MODULE_GENERATED,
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

const char *module_path(const struct module *module);
enum module_kind module_kind(const struct module *module);
struct build_id module_build_id(const struct module *module);
struct module_header module_header(const struct module *module);

/* Where the ELF file behind MODULE is on this machine, or NULL. */
const char *module_elf_path(struct module *module);

/* Says why the file whose code ran is not at hand, if it is not. */
MUST_CHECK struct bkt_error *module_check_file(const struct module *module);

/* Whether ADDRESS is in a part of the file that a program cannot write. */
bool image_is_read_only(struct image *image, mapping_id mapping, uint64_t address);

/* Copies the module's own bytes for run-time ADDRESS; returns how many there were. */
size_t image_read(struct image *image, mapping_id mapping, uint64_t address, void *buffer,
		  size_t size);

/* The function that holds ADDRESS. *LIMIT is the next address at which the answer may differ. */
MUST_CHECK struct bkt_error *image_function_at(struct image *image, mapping_id mapping,
					       uint64_t address, function_id *ret, uint64_t *limit);

struct function image_function(const struct image *image, function_id id);
size_t image_function_count(const struct image *image);

/* The name as GDB's histories print it: demangled, or "??". Not escaped. */
const char *image_function_name(struct image *image, function_id id);

bool image_line_at(struct image *image, mapping_id mapping, uint64_t address,
		   struct source_line *ret);

#endif

/*
 * All the code that a trace refers to, over all of its time, so old history keeps its names after
 * dlclose and exec. Strings that it gives out last as long as it does, but see unused.h. Lookups
 * fill caches, so only one thread may use an image at a time.
 */
#ifndef BACKTRAIL_IMAGE_IMAGE_H
#define BACKTRAIL_IMAGE_IMAGE_H

#include <sys/types.h>

#include "replay/base/observer.h"
#include "replay/image/common/symbol.h"
#include "replay/image/elf/file_keeper.h"
#include "replay/image/module.h"

struct image;

struct mapping {
	struct module *module; /* NULL for mapping 0. */
	uint64_t bias;         /* Run-time address less the module's own. */
};

MUST_CHECK struct bkt_error *image_create(const struct observer *observer, struct image **ret);
void image_destroy(struct image *image);

/* Where separate debug files are, in place of /usr/lib/debug. Set it before adding modules. */
MUST_CHECK struct bkt_error *image_set_debug_directory(struct image *image, const char *path);

/* Where restored modules find the files that the disk lacks. Set it before asking them anything. */
void image_set_file_keeper(struct image *image, struct file_keeper keeper);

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

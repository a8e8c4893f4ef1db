/*
 * Tells the program's own code from system code: libraries, system headers, start-up code, and the
 * standard libraries of C++, Rust and Go. A library that has source outside the system's
 * directories is the user's own. Only names and paths are used, so the files may be gone.
 */
#ifndef BACKTRAIL_IMAGE_READABLE_SYSTEM_CODE_H
#define BACKTRAIL_IMAGE_READABLE_SYSTEM_CODE_H

#include "replay/image/image.h"

/* Of the function itself: the user's code may have been inlined into it. The answer is cached. */
bool image_is_system_function(struct image *image, function_id id);

/* Whether all of MAPPING is system code, whatever its debug information says. */
bool image_is_system_library(const struct image *image, mapping_id mapping);

/* Whether it only leads from a call to its callee: a PLT entry, the PLT's head, or lazy binding. */
bool image_is_linkage(struct image *image, function_id id);

/* Whether it is the last of those, which calls the dynamic linker and then jumps to the callee. */
bool image_is_lazy_binder(const struct image *image, function_id id);

/* Of the function NAME, real or inlined, with its source at PATH. Either may be NULL. */
bool image_is_system_source(struct image *image, mapping_id mapping, const char *name,
			    const char *path);

bool image_is_system_inlined(struct image *image, mapping_id mapping,
			     const struct inlined_call *call);

struct own_line {
	const char *function;      /* Its short name. It may be an inlined one. */
	struct source_line source; /* FILE is NULL for code without lines. */
};

/*
 * The innermost frame at ADDRESS, real or inlined, that is the program's own, and its line there.
 * False if all of them are system code.
 */
bool image_own_line_at(struct image *image, mapping_id mapping, uint64_t address,
		       struct own_line *ret);

#endif

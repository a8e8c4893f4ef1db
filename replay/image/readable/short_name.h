/*
 * Names as a person would say them: without template arguments, parameters, return types or Rust's
 * hashes, and with lambdas and closures named after their place.
 */
#ifndef BACKTRAIL_IMAGE_READABLE_SHORT_NAME_H
#define BACKTRAIL_IMAGE_READABLE_SHORT_NAME_H

#include "replay/image/image.h"

/*
 * The demangled NAME, shortened. FILE and LINE say where it is defined; FILE may be NULL. The
 * caller frees the result, which is NULL if memory ran out.
 */
char *name_shorten(const char *name, const char *file, uint32_t line);

/* Code without a symbol is named after its module and its offset there: "libz.so.1+0x3a40". */
const char *image_function_short_name(struct image *image, function_id id);

const char *image_symbol_short_name(struct image *image, mapping_id mapping,
				    const struct symbol *symbol);
/* The same, but a PLT entry has the name of what it leads to. */
const char *image_callee_short_name(struct image *image, function_id id);

const char *image_inlined_short_name(struct image *image, mapping_id mapping,
				     const struct inlined_call *call);

/* "libz.so.1+0x3a4c", with the address that the file itself uses. NULL outside all files. */
const char *image_module_offset(struct image *image, mapping_id mapping, uint64_t address);

#endif

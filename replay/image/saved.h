/*
 * Taking from an image what a recording needs, and building an image from it again.
 *
 * To save: each mapping in id order with its module's path, kind and build ID; each function in
 * id order; and the lines and inlined calls between each function's START and END.
 * To load: into a new image, restore mappings from id 1 and functions from id 1 in the same
 * order, which gives them their old ids. Restoring only appends, and copies the strings.
 * All addresses are run-time addresses.
 */
#ifndef BACKTRAIL_IMAGE_SAVED_H
#define BACKTRAIL_IMAGE_SAVED_H

#include "replay/image/image.h"

struct function_record image_function_record(struct image *image, function_id id);

/* Adds the other symbols that the function has, as linked. */
MUST_CHECK struct bkt_error *image_function_aliases(struct image *image, function_id id,
						    name_vector *symbols);

/* Adds the line-table entries that overlap START to END, in address order. */
MUST_CHECK struct bkt_error *image_lines_in(struct image *image, mapping_id mapping, uint64_t start,
					    uint64_t end, source_line_vector *lines);

/* Adds the ranges of inlined calls within the function ID. */
MUST_CHECK struct bkt_error *image_inlined_in(struct image *image, function_id id,
					      inlined_call_vector *calls);

/*
 * A module that answers from what is restored into it. If a regular file at PATH has the same,
 * non-empty BUILD_ID, that is opened when first needed and answers for the code that did not run.
 */
MUST_CHECK struct bkt_error *image_restore_module(struct image *image, const char *path,
						  enum module_kind kind,
						  const struct build_id *build_id,
						  struct module **ret);

/* Always gives the next id. MODULE is from image_restore_module(). */
MUST_CHECK struct bkt_error *image_restore_mapping(struct image *image, struct module *module,
						   uint64_t bias, mapping_id *ret);

/* Always gives the next id. All zeros stands in for a function whose record was lost. */
MUST_CHECK struct bkt_error *
image_restore_function(struct image *image, const struct function_record *record, function_id *ret);

MUST_CHECK struct bkt_error *image_restore_alias(struct image *image, function_id id,
						 const char *symbol);

/* In any order; a repeat does no harm. */
MUST_CHECK struct bkt_error *image_restore_line(struct image *image, mapping_id mapping,
						const struct source_line *line);
MUST_CHECK struct bkt_error *image_restore_inlined(struct image *image, mapping_id mapping,
						   const struct inlined_call *call);

#endif

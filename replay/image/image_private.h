/* What an image is made of. Private to replay/image. */
#ifndef BACKTRAIL_IMAGE_IMAGE_PRIVATE_H
#define BACKTRAIL_IMAGE_IMAGE_PRIVATE_H

#include "replay/image/image.h"
#include "replay/image/module_private.h"
#include "replay/image/restored.h"

struct mapping_entry {
	struct module *module;
	uint64_t bias;
	struct restored restored;
	bool has_looked_for_runtime; /* For readable/system_code.c. */
	bool has_runtime_without_lines;
	bool knows_own_entries;
	u64_vector own_entries;
};

struct function_entry {
	struct function_record record;
	bool is_named;   /* NAME, FRAME_NAME and ENTRY are filled in. */
	bool is_located; /* So is the rest. */
	bool knows_if_system;
	bool is_system;
	const char *short_name; /* NULL until it is asked for. */
};

struct image {
	struct module_context context;
	VECTOR(struct module *) modules;
	VECTOR(struct mapping_entry) mappings;
	VECTOR(struct function_entry) functions;
	struct hash_map mapping_ids;
	struct hash_map function_ids;
};

/* Mapping 0 stands in for an id that a damaged recording has lost. */
static inline struct mapping_entry *image_entry(const struct image *image, mapping_id id)
{
	return &image->mappings.items[id < image->mappings.count ? id : 0];
}

MUST_CHECK struct bkt_error *image_new_module(struct image *image, const char *path,
					      enum module_kind kind, struct module **ret);
MUST_CHECK struct bkt_error *image_new_mapping(struct image *image, struct module *module,
					       uint64_t bias, mapping_id *ret);
MUST_CHECK struct bkt_error *
image_new_function(struct image *image, const struct function_entry *entry, function_id *ret);

/* The record of ID with its names and entry; it moves when a function is added. */
const struct function_record *image_named_function(struct image *image, function_id id);

/* Like image_function_at(), but it adds no function: false if there is none. */
bool image_find_function(struct image *image, mapping_id mapping, uint64_t address,
			 struct function_record *ret);

/* Like image_line_at(), but on failure END is set to where there may next be a line. */
bool image_next_line(struct image *image, mapping_id mapping, uint64_t address,
		     struct source_line *ret);

/* A module's own LIMIT as a run-time address above ADDRESS. */
static inline uint64_t moved_limit(uint64_t limit, uint64_t bias, uint64_t address)
{
	return limit == UINT64_MAX || limit + bias <= address ? UINT64_MAX : limit + bias;
}

#endif

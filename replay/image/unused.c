#include "replay/image/unused.h"

#include "replay/image/image_private.h"

enum {
	/* What libelf keeps for a file's headers. */
	OPEN_FILE_SIZE = 16 * KIB
};

static uint64_t map_size(const struct hash_map *map)
{
	return map->capacity * sizeof(*map->entries);
}

uint64_t image_table_size(const struct image *image)
{
	const struct names *names = &image->context.names;

	return image->modules.count * sizeof(struct module) +
	       image->mappings.count * sizeof(struct mapping_entry) +
	       image->functions.count * sizeof(struct function_entry) +
	       map_size(&image->mapping_ids) + map_size(&image->function_ids) +
	       map_size(&names->strings) + names->size;
}

static void forget_uses(struct image *image)
{
	vector_for_each(module, &image->modules)
		(*module)->is_used = false;
}

static void note_use(struct image *image, mapping_id mapping)
{
	struct module *module = image_entry(image, mapping)->module;

	if (module)
		module->is_used = true;
}

static uint64_t module_size(const struct module *module)
{
	const struct elf_file *file = module->file;

	if (!file)
		return module->perf_map.entries.count * sizeof(struct perf_map_entry);

	bool is_all_read = file->bytes || (module->tried_parts & PART_DEBUG_INFO);
	/* With its name and its entry in the file, a symbol takes about twice its own size. */
	return OPEN_FILE_SIZE + (is_all_read ? file->size : 0) +
	       2 * module->symbols.count * sizeof(struct elf_symbol);
}

uint64_t image_unmapped_size(struct image *image, const struct space *space)
{
	uint64_t size = 0;

	forget_uses(image);
	vector_for_each(range, &space->ranges)
		note_use(image, range->mapping);
	vector_for_each(module, &image->modules) {
		if (!(*module)->is_used || (*module)->kind == MODULE_GENERATED)
			size += module_size(*module);
	}
	return size;
}

static bool can_release(const struct module *module)
{
	return module && module->kind == MODULE_FILE && module->file && !module->is_used &&
	       !(module->tried_parts & PART_DEBUG_INFO);
}

void image_release_unused(struct image *image, const bool *used)
{
	forget_uses(image);
	for (mapping_id id = 0; id < image->mappings.count; id++) {
		if (used[id])
			note_use(image, id);
	}
	/* Their symbols point into the file. */
	vector_for_each(function, &image->functions) {
		mapping_id mapping = function->record.function.mapping;

		if (can_release(image_entry(image, mapping)->module))
			*function = (struct function_entry){ .record.function.mapping = mapping };
	}
	vector_for_each(module, &image->modules) {
		if (can_release(*module))
			module_release(*module);
	}
}

/* An image's modules and mappings, and the bytes and lines in them. */
#include "replay/image/image_private.h"

static const char default_debug_directory[] = "/usr/lib/debug";

struct bkt_error *image_create(const struct observer *observer, struct image **ret)
{
	struct image *image = calloc(1, sizeof(*image));

	if (!image)
		return error_no_memory();
	image->context.observer = observer;
	image->context.debug_directory = default_debug_directory;

	struct bkt_error *error = vector_push(&image->mappings, (struct mapping_entry){ 0 });

	if (!error)
		error = vector_push(&image->functions, (struct function_entry){ 0 });
	if (error)
		image_destroy(image);
	else
		*ret = image;
	return error;
}

void image_destroy(struct image *image)
{
	if (!image)
		return;
	vector_for_each(mapping, &image->mappings) {
		restored_deinit(&mapping->restored);
		vector_deinit(&mapping->own_entries);
	}
	vector_for_each(module, &image->modules)
		module_destroy(*module);
	fetcher_deinit(&image->context.fetcher);
	hash_map_deinit(&image->context.fetched_sources);
	hash_map_deinit(&image->function_ids);
	hash_map_deinit(&image->mapping_ids);
	vector_deinit(&image->functions);
	vector_deinit(&image->mappings);
	vector_deinit(&image->modules);
	names_deinit(&image->context.names);
	free(image);
}

struct bkt_error *image_set_debug_directory(struct image *image, const char *path)
{
	const char *copy = names_add(&image->context.names, path);

	if (!copy)
		return error_no_memory();
	image->context.debug_directory = copy;
	return NULL;
}

void image_set_file_keeper(struct image *image, struct file_keeper keeper)
{
	image->context.keeper = keeper;
}

struct bkt_error *image_new_module(struct image *image, const char *path, enum module_kind kind,
				   struct module **ret)
{
	TRY(vector_reserve(&image->modules, image->modules.count + 1));

	struct module *module = module_create(&image->context, path, kind);

	if (!module)
		return error_no_memory();
	image->modules.items[image->modules.count++] = module;
	*ret = module;
	return NULL;
}

/* Takes FILE over. */
static struct bkt_error *add_content(struct image *image, const char *path, enum module_kind kind,
				     struct elf_file *file, struct module **ret)
{
	struct bkt_error *error = image_new_module(image, path, kind, ret);

	if (error) {
		elf_file_close(file);
		return error;
	}
	(*ret)->file = file;
	(*ret)->build_id = file->build_id;
	return NULL;
}

static struct module *find_file(const struct image *image, const char *open_path)
{
	struct stat status;

	if (stat(open_path, &status) != 0)
		return NULL;
	vector_for_each(module, &image->modules) {
		if (!(*module)->is_restored && (*module)->file &&
		    elf_file_is((*module)->file, &status))
			return *module;
	}
	return NULL;
}

struct bkt_error *image_add_file(struct image *image, const char *path, const char *open_path,
				 struct module **ret)
{
	struct module *known = find_file(image, open_path);
	struct elf_file *file;

	if (known) {
		*ret = known;
		return NULL;
	}
	TRY(elf_file_open(open_path, &file));
	return add_content(image, path, MODULE_FILE, file, ret);
}

static bool is_called(const struct module *module, enum module_kind kind, const char *path)
{
	return module->kind == kind && !module->is_restored && strcmp(module->path, path) == 0;
}

struct bkt_error *image_add_memory(struct image *image, const char *name, const void *bytes,
				   size_t size, struct module **ret)
{
	struct elf_file *file;

	vector_for_each(module, &image->modules) {
		if (is_called(*module, MODULE_MEMORY, name) && (*module)->file->size == size &&
		    (size == 0 || memcmp((*module)->file->bytes, bytes, size) == 0)) {
			*ret = *module;
			return NULL;
		}
	}
	TRY(elf_file_copy(name, bytes, size, &file));
	return add_content(image, name, MODULE_MEMORY, file, ret);
}

struct bkt_error *image_add_missing(struct image *image, const char *path, struct module **ret)
{
	vector_for_each(module, &image->modules) {
		if (is_called(*module, MODULE_MISSING, path)) {
			*ret = *module;
			return NULL;
		}
	}
	return image_new_module(image, path, MODULE_MISSING, ret);
}

struct bkt_error *image_add_generated(struct image *image, const char *perf_map_path,
				      struct module **ret)
{
	const char *path = names_add(&image->context.names, perf_map_path);

	if (perf_map_path && !path)
		return error_no_memory();
	TRY(image_new_module(image, "[generated]", MODULE_GENERATED, ret));
	(*ret)->perf_map.path = path;
	return NULL;
}

struct bkt_error *image_new_mapping(struct image *image, struct module *module, uint64_t bias,
				    mapping_id *ret)
{
	TRY(vector_push(&image->mappings, (struct mapping_entry){ module, bias }));
	*ret = image->mappings.count - 1;
	return NULL;
}

struct bkt_error *image_map_with_bias(struct image *image, struct module *module, uint64_t bias,
				      mapping_id *ret)
{
	uint64_t key = hash_bytes(&bias, sizeof(bias), (uintptr_t)module);

	for (mapping_id id; (id = hash_map_get(&image->mapping_ids, key)); key++) {
		const struct mapping_entry *entry = image_entry(image, id);

		if (entry->module == module && entry->bias == bias) {
			*ret = id;
			return NULL;
		}
	}
	TRY(image_new_mapping(image, module, bias, ret));
	return hash_map_put(&image->mapping_ids, key, *ret);
}

struct bkt_error *image_map(struct image *image, struct module *module, uint64_t address,
			    uint64_t file_offset, mapping_id *ret)
{
	const struct elf_file *file = module_file(module);
	uint64_t own_address = file ? elf_file_address_of(file, file_offset) : file_offset;

	/* A perf map holds run-time addresses. */
	if (module->kind == MODULE_GENERATED)
		own_address = address;
	return image_map_with_bias(image, module, address - own_address, ret);
}

struct mapping image_mapping(const struct image *image, mapping_id id)
{
	const struct mapping_entry *entry = image_entry(image, id);

	return (struct mapping){ entry->module, entry->bias };
}

size_t image_mapping_count(const struct image *image)
{
	return image->mappings.count;
}

bool image_is_read_only(struct image *image, mapping_id mapping, uint64_t address)
{
	const struct mapping_entry *entry = image_entry(image, mapping);
	const struct elf_file *file = module_file(entry->module);

	if (!file || entry->module->lacks_code)
		return false;
	if (!file->elf)
		return address - entry->bias < file->size;

	const GElf_Phdr *segment = elf_file_segment(file, address - entry->bias);

	return segment && !(segment->p_flags & PF_W);
}

size_t image_read(struct image *image, mapping_id mapping, uint64_t address, void *buffer,
		  size_t size)
{
	const struct mapping_entry *entry = image_entry(image, mapping);
	struct elf_file *file = module_file(entry->module);

	if (!file || entry->module->lacks_code)
		return 0;
	return elf_file_read(file, address - entry->bias, buffer, size);
}

bool image_next_line(struct image *image, mapping_id mapping, uint64_t address,
		     struct source_line *ret)
{
	struct mapping_entry *entry = image_entry(image, mapping);

	if (restored_line_at(&entry->restored, address, ret))
		return true;

	uint64_t restored_limit = ret->end;
	struct debug_info *info = module_debug_info(entry->module);

	if (!info)
		return false;

	bool found = debug_line_at(info, address - entry->bias, ret);

	ret->end = MIN(restored_limit, moved_limit(ret->end, entry->bias, address));
	if (found)
		ret->start += entry->bias;
	return found;
}

bool image_line_at(struct image *image, mapping_id mapping, uint64_t address,
		   struct source_line *ret)
{
	struct source_line line;

	if (!image_next_line(image, mapping, address, &line))
		return false;
	*ret = line;
	return true;
}

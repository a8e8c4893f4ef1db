#include "replay/image/symbol_files.h"

#include "replay/base/text.h"
#include "replay/image/elf/debug_file.h"
#include "replay/image/image_private.h"

void image_use_debuginfod(struct image *image)
{
	fetcher_enable(&image->context.fetcher, image->context.observer);
}

bool image_fetches(const struct image *image)
{
	return image->context.fetcher.is_enabled;
}

/* Debuggers get these paths, and may have another current directory. */
static struct bkt_error *keep_real_path(struct image *image, const char *path, const char **ret)
{
	const char *kept = names_take(&image->context.names, realpath(path, NULL) ?: strdup(path));

	if (!kept)
		return error_no_memory();
	*ret = kept;
	return NULL;
}

struct bkt_error *image_set_sysroot(struct image *image, const char *path)
{
	if (*path)
		return keep_real_path(image, path, &image->context.sysroot);
	image->context.sysroot = NULL;
	return NULL;
}

const char *image_sysroot(const struct image *image)
{
	return image->context.sysroot;
}

static struct bkt_error *refuse(const struct image *image, const struct elf_file *file)
{
	struct build_id_text id = build_id_text(&file->build_id);

	if (!file->build_id.size)
		return error_new(BKT_ERROR_NOT_FOUND, "%s has no build ID to know it by",
				 file->path);
	vector_for_each(module, &image->modules) {
		if (strcmp(text_base_name((*module)->path), text_base_name(file->path)) == 0)
			return error_new(BKT_ERROR_NOT_FOUND,
					 "%s is another build: its build ID is %s, but the %s that "
					 "ran has %s",
					 file->path, id.digits, (*module)->path,
					 (*module)->build_id.size
						 ? build_id_text(&(*module)->build_id).digits
						 : "none");
	}
	return error_new(BKT_ERROR_NOT_FOUND, "%s has build ID %s, which no file that ran has",
			 file->path, id.digits);
}

static struct bkt_error *assign_file(struct image *image, const struct elf_file *file)
{
	GElf_Shdr header;
	const char *path = NULL;
	bool is_used = false;

	if (!file->elf)
		return error_new(BKT_ERROR_BAD_DATA, "%s is not an ELF file", file->path);
	TRY(keep_real_path(image, file->path, &path));
	vector_for_each(module, &image->modules) {
		if (!file->build_id.size || !build_id_equal(&(*module)->build_id, &file->build_id))
			continue;
		if (elf_file_section(file, ".text", &header))
			(*module)->given_code = path;
		if (debug_info_is_in(file) || (!(*module)->given_symbols &&
					       elf_file_section_of_type(file, SHT_SYMTAB, &header)))
			(*module)->given_symbols = path;
		is_used = true;
	}
	return is_used ? NULL : refuse(image, file);
}

struct bkt_error *image_give_file(struct image *image, const char *path)
{
	struct elf_file *file;

	TRY(elf_file_open(path, &file));

	struct bkt_error *error = assign_file(image, file);
	elf_file_close(file);
	return error;
}

void image_look_again(struct image *image)
{
	vector_for_each(module, &image->modules)
		module_look_again(*module);
	vector_for_each(mapping, &image->mappings) {
		mapping->has_looked_for_runtime = false;
		mapping->knows_own_entries = false;
		vector_deinit(&mapping->own_entries);
	}
}

static void rename_function(const struct mapping_entry *mapping, struct function_entry *entry)
{
	struct function function = entry->record.function;
	uint64_t start = function.start - mapping->bias;
	struct function found = { 0 };
	uint64_t limit;

	if (function.end)
		error_free(module_function_at(mapping->module, start, &found, &limit));
	if (found.symbol && found.start == start) {
		function.symbol = found.symbol;
		function.end = found.end + mapping->bias;
	}
	*entry = (struct function_entry){ .record.function = function };
}

bool image_adopt_symbols(struct image *image, mapping_id id)
{
	struct mapping_entry *mapping = image_entry(image, id);
	struct module *module = mapping->module;

	if (mapping->restored.lines.count || !module_is_unstripped(module))
		return false;
	vector_for_each(entry, &image->functions) {
		if (entry->record.function.mapping == id)
			rename_function(mapping, entry);
	}
	/* The files answer from now on, but a debug file does not describe the PLT. */
	size_t kept = 0;
	vector_for_each(function, &mapping->restored.functions) {
		const char *symbol = image_function(image, function->id).symbol;

		if (symbol ? text_ends_with(symbol, "@plt") : module->lacks_code)
			mapping->restored.functions.items[kept++] = *function;
	}
	mapping->restored.functions.count = kept;
	return true;
}

/* It reads nothing: whoever has PATH got it from what has been read. */
static bool has_source(const struct mapping_entry *mapping, const char *path)
{
	vector_for_each(kept, &mapping->restored.lines) {
		if (strcmp(kept->line.path, path) == 0)
			return true;
	}
	vector_for_each(unit, &mapping->module->debug_info.units) {
		vector_for_each(source, &unit->files) {
			if (strcmp(source->path, path) == 0)
				return true;
		}
	}
	return false;
}

static const char *fetch_source(struct image *image, const char *path)
{
	vector_for_each(mapping, &image->mappings) {
		if (!mapping->module || !has_source(mapping, path))
			continue;

		struct fetch_request request = { FETCH_SOURCE, &mapping->module->build_id, path };
		char *copy = fetcher_get(&image->context.fetcher, request);
		if (copy)
			return names_take(&image->context.names, copy);
	}
	return "";
}

const char *image_fetch_source(struct image *image, const char *path)
{
	struct module_context *context = &image->context;
	uintptr_t key = (uintptr_t)names_add(&context->names, path);
	const char *copy = (const char *)(uintptr_t)hash_map_get(&context->fetched_sources, key);

	if (!copy && context->fetcher.is_enabled) {
		copy = fetch_source(image, path);
		if (copy && key)
			error_free(hash_map_put(&context->fetched_sources, key, (uintptr_t)copy));
	}
	return copy && *copy ? copy : NULL;
}

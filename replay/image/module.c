#include "replay/image/module_private.h"

#include "replay/base/text.h"
#include "replay/image/elf/debug_file.h"
#include "replay/image/elf/eh_frame.h"

struct module *module_create(struct module_context *context, const char *path,
			     enum module_kind kind)
{
	const char *own_path = names_add(&context->names, path);
	struct module *module = own_path ? calloc(1, sizeof(*module)) : NULL;

	if (module)
		*module = (struct module){ .context = context, .path = own_path, .kind = kind };
	return module;
}

void module_release(struct module *module)
{
	perf_map_deinit(&module->perf_map);
	if (module->cfi)
		dwarf_cfi_end(module->cfi);
	debug_info_deinit(&module->debug_info);
	vector_deinit(&module->frame_bounds);
	vector_deinit(&module->symbols);
	elf_file_close(module->debug_file);
	elf_file_close(module->file);
	*module = (struct module){
		.context = module->context,
		.path = module->path,
		.kind = module->kind,
		.build_id = module->build_id,
	};
}

void module_destroy(struct module *module)
{
	module_release(module);
	free(module);
}

const char *module_path(const struct module *module)
{
	return module->path;
}

enum module_kind module_kind(const struct module *module)
{
	return module->kind;
}

struct build_id module_build_id(const struct module *module)
{
	return module->build_id;
}

struct module_header module_header(const struct module *module)
{
	/* Opening a restored module's file only fills a cache. */
	const struct elf_file *file = module_file((struct module *)module);

	return file ? file->header : (struct module_header){ 0 };
}

static bool is_first_try(struct module *module, enum module_part part)
{
	bool is_first = !(module->tried_parts & part);

	module->tried_parts |= part;
	return is_first;
}

bool module_can_load(const struct elf_file *file)
{
	GElf_Shdr header;

	return elf_file_section(file, ".text", &header) || !debug_info_is_in(file);
}

static struct elf_file *open_matching(const struct module *module, const char *path)
{
	return debug_file_open_matching(path, &module->build_id, module->context->observer);
}

static struct elf_file *fetch(struct module *module, enum fetched_kind kind)
{
	if (module->kind != MODULE_FILE)
		return NULL;
	return debug_file_fetch(&module->context->fetcher,
				(struct fetch_request){ kind, &module->build_id, module->path });
}

/* NULL if there is no sysroot. The caller frees it. */
static char *under_sysroot(const struct module *module, const char *path)
{
	const char *sysroot = module->context->sysroot;

	return sysroot ? text_format("%s/%s", sysroot, path + (*path == '/')) : NULL;
}

static struct elf_file *open_under_sysroot(const struct module *module)
{
	AUTO_FREE char *path = under_sysroot(module, module->path);
	struct elf_file *file = open_matching(module, path);

	if (!file && path && module->build_id.size && access(path, R_OK) == 0)
		observer_notice(module->context->observer,
				"warning: %s is not used: its build ID is not the recording's.",
				path);
	return file;
}

static struct elf_file *find_code_file(struct module *module)
{
	const struct module_context *context = module->context;
	struct elf_file *file = open_matching(module, module->given_code)
					?: open_under_sysroot(module)
					?: open_matching(module, module->path);

	if (file || module->kind != MODULE_FILE)
		return file;
	file = debug_file_open_kept(&context->keeper, module->path, &module->build_id,
				    module_can_load, context->observer);
	module->uses_kept_copy = file;
	return file ?: fetch(module, FETCH_EXECUTABLE);
}

/* Its own file may be missing. */
static struct elf_file *find_installed_debug_file(struct module *module, const char *directory)
{
	const struct observer *observer = module->context->observer;

	if (!directory)
		return NULL;
	if (module->file)
		return debug_file_find(module->file, module->path, directory, observer);
	return debug_file_find_by_build_id(&module->build_id, directory, observer);
}

static struct elf_file *search_for_debug_file(struct module *module)
{
	const struct module_context *context = module->context;
	AUTO_FREE char *directory = under_sysroot(module, context->debug_directory);
	struct elf_file *file = open_matching(module, module->given_symbols);

	if (!file)
		file = find_installed_debug_file(module, directory);
	if (!file)
		file = find_installed_debug_file(module, context->debug_directory);
	if (!file)
		file = debug_file_open_kept(&context->keeper, "", &module->build_id,
					    debug_info_is_in, context->observer);
	return file ?: fetch(module, FETCH_DEBUG_INFO);
}

static void open_restored_file(struct module *module)
{
	struct elf_file *file = find_code_file(module);

	if (file && module->file) {
		module->debug_file = module->file;
		module->tried_parts |= PART_DEBUG_FILE;
	}
	if (file)
		module->file = file;
	else if (!module->file && module->kind == MODULE_FILE)
		module->file = search_for_debug_file(module);
	module->lacks_code = module->file && !file;
}

struct elf_file *module_file(struct module *module)
{
	if (!module)
		return NULL;
	if (module->is_restored && is_first_try(module, PART_FILE))
		open_restored_file(module);
	return module->file;
}

static void find_debug_file(struct module *module)
{
	if (!module->lacks_code && !debug_info_is_in(module->file) &&
	    is_first_try(module, PART_DEBUG_FILE))
		module->debug_file = search_for_debug_file(module);
}

void module_look_again(struct module *module)
{
	if (!module->file || module->lacks_code)
		module->tried_parts &= ~PART_FILE;
	if (!module->debug_file)
		module->tried_parts &= ~PART_DEBUG_FILE;
	if (!module->debug_info.dwarf)
		module->tried_parts &= ~PART_DEBUG_INFO;
	if (!module->cfi)
		module->tried_parts &= ~PART_CFI;
	module->tried_parts &= ~(PART_SYMBOLS | PART_FRAME_BOUNDS);
	vector_deinit(&module->symbols);
	vector_deinit(&module->frame_bounds);
}

const char *module_debug_path(struct module *module)
{
	if (!module_file(module) || !module->file->elf)
		return NULL;
	find_debug_file(module);
	return module->debug_file ? module->debug_file->path : NULL;
}

bool module_is_unstripped(struct module *module)
{
	GElf_Shdr header;

	if (module_debug_path(module))
		return true;
	return module_file(module) && module->file->elf &&
	       elf_file_section_of_type(module->file, SHT_SYMTAB, &header);
}

const char *module_elf_path(struct module *module)
{
	const struct elf_file *file = module_file(module);

	/* This puts a kept debug file beside the copy. */
	if (module && module->uses_kept_copy)
		find_debug_file(module);
	return file && file->elf && elf_file_is_on_disk(file) ? file->path : NULL;
}

bool module_has_moved(struct module *module)
{
	const char *path = module->is_restored ? module_elf_path(module) : NULL;

	return path && strcmp(path, module->path) != 0;
}

bool module_uses_kept_copy(const struct module *module)
{
	return module_file((struct module *)module) && module->uses_kept_copy;
}

struct bkt_error *module_check_file(const struct module *module)
{
	if (module->kind != MODULE_MISSING && (module->kind != MODULE_FILE || !module->is_restored))
		return NULL;
	if (module_file((struct module *)module) && !module->uses_kept_copy && !module->lacks_code)
		return NULL;

	struct elf_file *file;
	struct bkt_error *error = elf_file_open(module->path, &file);

	if (error && !error_is_absence(error))
		return error;
	if (error) {
		error_free(error);
		return error_new(BKT_ERROR_NOT_FOUND, "not found");
	}

	bool matches = build_id_equal(&file->build_id, &module->build_id);

	elf_file_close(file);
	if (module->kind == MODULE_MISSING)
		return error_new(BKT_ERROR_NOT_FOUND, "the file of this name was not used");
	return matches ? NULL : error_new(BKT_ERROR_NOT_FOUND, "the file's build ID has changed");
}

/* Names from a newer build would be wrong, which is worse than none. */
static bool is_readable(struct module *module, struct elf_file *file)
{
	if (!file || !file->elf)
		return false;
	if (!elf_file_has_changed(file))
		return true;
	if (!module->has_reported_change)
		observer_notice(module->context->observer,
				"%s has been overwritten; its symbols and lines may be missing.",
				file == module->file ? module->path : file->path);
	module->has_reported_change = true;
	return false;
}

static bool should_read(struct module *module, enum module_part part)
{
	return is_first_try(module, part) && is_readable(module, module_file(module));
}

/* The file that has the debug information: a separate one, the module's own, or NULL. */
static struct elf_file *debug_source(struct module *module)
{
	if (debug_info_is_in(module->file))
		return module->file;
	find_debug_file(module);
	return is_readable(module, module->debug_file) ? module->debug_file : NULL;
}

static void report(struct module *module, struct bkt_error *error)
{
	observer_notice(module->context->observer, "%s: cannot read symbols: %s", module->path,
			error->message);
	error_free(error);
}

const elf_symbol_vector *module_symbols(struct module *module)
{
	if (!module)
		return NULL;
	if (should_read(module, PART_SYMBOLS)) {
		struct elf_file *debug_file = debug_source(module);
		struct bkt_error *error =
			symtab_read(module->file, debug_file == module->file ? NULL : debug_file,
				    &module->context->names, &module->symbols);

		if (error) {
			vector_deinit(&module->symbols);
			report(module, error);
		}
	}
	return module->symbols.count ? &module->symbols : NULL;
}

struct debug_info *module_debug_info(struct module *module)
{
	if (!module)
		return NULL;

	struct debug_info *info = &module->debug_info;

	if (should_read(module, PART_DEBUG_INFO)) {
		struct elf_file *source = debug_source(module);

		info->module_path = module->path;
		info->code = module->file;
		info->names = &module->context->names;
		info->observer = module->context->observer;
		info->keeper = &module->context->keeper;
		info->fetcher = &module->context->fetcher;
		if (source && debug_info_is_in(source))
			debug_info_open(info, source, module->context->debug_directory);
	}
	return info->units.count ? info : NULL;
}

Dwarf_CFI *module_cfi(struct module *module)
{
	if (!module)
		return NULL;
	if (should_read(module, PART_CFI))
		module->cfi = dwarf_getcfi_elf(module->file->elf);
	return module->cfi;
}

/* The content of the section NAME, or NULL if there is none or dwz has moved strings from it. */
static const Elf_Data *read_strings(struct module *module, const char *name)
{
	struct elf_file *source =
		is_readable(module, module_file(module)) ? debug_source(module) : NULL;
	GElf_Shdr header;

	if (!source || elf_file_section(source, ".gnu_debugaltlink", &header))
		return NULL;

	Elf_Scn *section = elf_file_section(source, name, &header);

	if (!section || ((header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0))
		return NULL;

	const Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf ? data : NULL;
}

/* Whether a string ends with TEXT, or with TEXT and template arguments. */
static bool has_string(const Elf_Data *strings, const char *text, size_t length)
{
	const char *end = (const char *)strings->d_buf + strings->d_size;

	for (const char *found = strings->d_buf;
	     found < end && (found = memmem(found, (size_t)(end - found), text, length)); found++) {
		if (found + length < end && (found[length] == '\0' || found[length] == '<'))
			return true;
	}
	return false;
}

bool module_may_have_name(struct module *module, const char *identifier, size_t length)
{
	/* GCC keeps shorter strings out of the string section. */
	const size_t min_length = 4;
	const Elf_Data *strings = read_strings(module, ".debug_str");

	return !strings || length < min_length || has_string(strings, identifier, length);
}

bool module_may_have_file(struct module *module, const char *base_name)
{
	const Elf_Data *files = read_strings(module, ".debug_line_str");

	/* A program's own objects may be a mix of versions, and before 5 there is no such list. */
	if (!files || !module->debug_file)
		return true;
	return has_string(files, base_name, strlen(base_name)) ||
	       module_may_have_name(module, base_name, strlen(base_name));
}

/* The function that unwind tables show at ADDRESS, within the HOLE between symbols. */
static struct bkt_error *find_unnamed(struct module *module, uint64_t address, struct range hole,
				      struct function *ret, uint64_t *limit)
{
	const range_vector *bounds = &module->frame_bounds;

	if (should_read(module, PART_FRAME_BOUNDS))
		TRY(eh_frame_read(module->file, &module->frame_bounds));

	size_t count = count_up_to(bounds, address);

	*limit = count < bounds->count ? MIN(hole.end, bounds->items[count].start) : hole.end;
	if (count > 0 && address < bounds->items[count - 1].end) {
		ret->start = MAX(hole.start, bounds->items[count - 1].start);
		ret->end = MIN(*limit, bounds->items[count - 1].end);
		*limit = ret->end;
	}
	return NULL;
}

static struct bkt_error *find_generated(struct module *module, uint64_t address,
					struct function *ret, uint64_t *limit)
{
	TRY(perf_map_update(&module->perf_map, &module->context->names));

	const struct perf_map_entry *entry = perf_map_find(&module->perf_map, address, limit);

	if (entry)
		*ret = (struct function){ entry->name, entry->start, entry->end };
	return NULL;
}

struct bkt_error *module_function_at(struct module *module, uint64_t address, struct function *ret,
				     uint64_t *limit)
{
	struct range extent = { 0, UINT64_MAX };

	*ret = (struct function){ 0 };
	*limit = UINT64_MAX;
	if (!module)
		return NULL;
	if (module->kind == MODULE_GENERATED)
		return find_generated(module, address, ret, limit);

	const elf_symbol_vector *symbols = module_symbols(module);
	const struct elf_symbol *symbol = symbols ? symtab_find(symbols, address, &extent) : NULL;

	if (!symbol)
		return find_unnamed(module, address, extent, ret, limit);
	*limit = extent.end;
	if (symbol->kind != SYMBOL_DATA)
		*ret = (struct function){ symbol->name, symbol->address, symbol->end };
	return NULL;
}

#include "replay/image/needed_files.h"

#include <dwarf.h>

#include "replay/base/text.h"
#include "replay/image/elf/debug_file.h"
#include "replay/image/module_private.h"

static struct bkt_error *add_debug_file(const struct elf_file *file, needed_file_vector *files)
{
	if (!file)
		return NULL;
	return vector_push(
		files, (struct needed_file){ ROLE_DEBUG, file->path, file->path, file->build_id });
}

static struct bkt_error *add_package(struct module *module, needed_file_vector *files)
{
	const char *path = names_take(&module->context->names, text_format("%s.dwp", module->path));

	if (!path)
		return error_no_memory();
	return vector_push(files, (struct needed_file){ ROLE_SPLIT_DEBUG, text_base_name(path),
							path, .is_optional = true });
}

static struct bkt_error *add_split_unit(struct debug_info *info, struct debug_unit *unit,
					needed_file_vector *files)
{
	const char *directory = debug_string(&unit->die, DW_AT_comp_dir);
	const char *name = debug_string(&unit->die, DW_AT_dwo_name)
				   ?: debug_string(&unit->die, DW_AT_GNU_dwo_name);
	const char *path = name;

	if (!name)
		return NULL;
	if (directory && *name != '/')
		path = names_take(info->names, text_format("%s/%s", directory, name));
	if (!path)
		return error_no_memory();
	return vector_push(files, (struct needed_file){ ROLE_SPLIT_DEBUG, name, path });
}

static struct bkt_error *add_sources(struct debug_info *info, struct debug_unit *unit,
				     needed_file_vector *files)
{
	debug_read_files(info, unit);
	vector_for_each(source, &unit->files) {
		/* Compilers write "<built-in>" and the like, and libdw has "???" for no file. */
		const char *base = text_base_name(source->path);

		if (*base && *base != '<' && strcmp(base, "???") != 0)
			TRY(vector_push(files, (struct needed_file){ ROLE_SOURCE, source->path,
								     source->path }));
	}
	return NULL;
}

struct bkt_error *module_needed_files(struct module *module, needed_file_vector *files)
{
	const char *path = module_elf_path(module);

	if (!path)
		return NULL;
	TRY(vector_push(files,
			(struct needed_file){ ROLE_CODE, module->path, path, module->build_id }));

	struct debug_info *info = module_debug_info(module);
	TRY(add_debug_file(module->debug_file, files));
	if (!info)
		return NULL;
	TRY(add_debug_file(info->shared_file, files));
	TRY(add_package(module, files));
	vector_for_each(unit, &info->units) {
		TRY(add_split_unit(info, unit, files));
		TRY(add_sources(info, unit, files));
	}
	return NULL;
}

bool module_is_kept_by(const struct module *module, const struct file_keeper *keeper)
{
	struct elf_file *copy = debug_file_open_kept(keeper, module->path, &module->build_id,
						     module_can_load, module->context->observer);
	bool is_kept = copy;

	elf_file_close(copy);
	return is_kept;
}

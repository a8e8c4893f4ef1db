#include "replay/image/dwarf/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "replay/image/elf/debug_file.h"

bool debug_info_is_in(const struct elf_file *file)
{
	GElf_Shdr header;

	return elf_file_section(file, ".debug_info", &header) ||
	       elf_file_section(file, ".zdebug_info", &header);
}

struct bkt_error *debug_info_error(void)
{
	return error_new(BKT_ERROR_BAD_DATA, "%s", dwarf_errmsg(-1));
}

void debug_info_complain(struct debug_info *info, struct bkt_error *error)
{
	if (error && !info->has_complained) {
		info->has_complained = true;
		observer_notice(
			info->observer,
			"%s: cannot read debug information (%s); source lines will be missing.",
			info->module_path, error->message);
	}
	error_free(error);
}

const char *debug_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

struct bkt_error *debug_info_ranges(const struct debug_info *info, Dwarf_Die *die, size_t owner,
				    owned_range_vector *ranges)
{
	struct owned_range range = { .owner = owner };
	Dwarf_Addr base;

	for (ptrdiff_t next = 0;
	     (next = dwarf_ranges(die, next, &base, &range.start, &range.end)) > 0;) {
		/* The linker leaves what it has discarded at address 0 or 1. */
		if (range.start > 1 && range.start < range.end &&
		    elf_file_is_code(info->code, range.start))
			TRY(vector_push(ranges, range));
	}
	return NULL;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct owned_range *a = left;
	const struct owned_range *b = right;

	return compare_numbers(a->start, b->start) ?: compare_numbers(a->owner, b->owner);
}

void owned_ranges_sort(owned_range_vector *ranges)
{
	vector_sort(ranges, compare_ranges);
}

const struct owned_range *owned_ranges_find(const owned_range_vector *ranges, uint64_t address)
{
	size_t count = count_up_to(ranges, address);

	if (count == 0 || address >= ranges->items[count - 1].end)
		return NULL;
	return &ranges->items[count - 1];
}

struct debug_unit *debug_unit_at(const struct debug_info *info, uint64_t address)
{
	const struct owned_range *range = owned_ranges_find(&info->unit_ranges, address);

	return range ? &info->units.items[range->owner] : NULL;
}

/* libdw gives out strings from these sections without checking that they end. */
static struct bkt_error *check_strings(const struct elf_file *file)
{
	static const char *const names[] = { ".debug_str", ".debug_line_str" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		GElf_Shdr header;
		const Elf_Data *data = elf_getdata(elf_file_section(file, names[i], &header), NULL);

		if (data && data->d_size && ((const char *)data->d_buf)[data->d_size - 1] != '\0')
			return error_new(BKT_ERROR_BAD_DATA, "%s is cut short", names[i]);
	}
	return NULL;
}

static bool is_any_file(const struct elf_file *file)
{
	return file;
}

/* Left to itself libdw would open the path that the file names, whatever is there, and map it. */
static struct bkt_error *open_shared(struct debug_info *info, const struct elf_file *file,
				     const char *debug_directory)
{
	struct build_id build_id = { 0 };
	const char *name;
	const void *bytes;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &name, &bytes);

	if (size == 0)
		return NULL;
	if (size < 0 || size > MAX_BUILD_ID_SIZE)
		return error_new(BKT_ERROR_BAD_DATA, "invalid .gnu_debugaltlink");
	build_id.size = (uint8_t)size;
	memcpy(build_id.bytes, bytes, build_id.size);

	info->shared_file =
		debug_file_find_shared(file, name, &build_id, debug_directory, info->observer);
	if (!info->shared_file)
		info->shared_file = debug_file_open_kept(info->keeper, name, &build_id, is_any_file,
							 info->observer);
	if (!info->shared_file && info->fetcher)
		info->shared_file = debug_file_fetch(
			info->fetcher, (struct fetch_request){ FETCH_DEBUG_INFO, &build_id, name });
	if (!info->shared_file)
		return error_new(BKT_ERROR_NOT_FOUND, "%s is missing", name);
	info->shared_dwarf = dwarf_begin_elf(info->shared_file->elf, DWARF_C_READ, NULL);
	if (!info->shared_dwarf)
		return debug_info_error();
	dwarf_setalt(info->dwarf, info->shared_dwarf);
	return check_strings(info->shared_file);
}

/* Not from .debug_aranges, which clang leaves out. */
static struct bkt_error *read_units(struct debug_info *info)
{
	struct debug_unit unit = { 0 };
	Dwarf_CU *next = NULL;
	uint8_t type;
	int status;

	while ((status = dwarf_get_units(info->dwarf, next, &next, NULL, &type, &unit.die, NULL)) ==
	       0) {
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		TRY(vector_push(&info->units, unit));
		TRY(debug_info_ranges(info, &unit.die, info->units.count - 1, &info->unit_ranges));
	}
	return status < 0 ? debug_info_error() : NULL;
}

/* libdw reads and expands every section that it knows, and these are large. */
static void hide_unused_sections(const struct elf_file *file)
{
	static const char *const unused[] = {
		".debug_aranges", ".debug_loc",   ".debug_loclists",
		".debug_macinfo", ".debug_macro", ".debug_pubnames",
	};

	for (size_t i = 0; i < ARRAY_SIZE(unused); i++) {
		GElf_Shdr header;
		Elf_Scn *section = elf_file_section(file, unused[i], &header);

		header.sh_type = SHT_NOBITS;
		if (section)
			gelf_update_shdr(section, &header);
	}
}

static struct bkt_error *read_all(struct debug_info *info, const struct elf_file *file,
				  const char *debug_directory)
{
	hide_unused_sections(file);
	info->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (!info->dwarf)
		return debug_info_error();
	TRY(check_strings(file));
	TRY(open_shared(info, file, debug_directory));
	return read_units(info);
}

void debug_info_open(struct debug_info *info, const struct elf_file *file,
		     const char *debug_directory)
{
	debug_info_complain(info, read_all(info, file, debug_directory));
	owned_ranges_sort(&info->unit_ranges);
}

void debug_info_deinit(struct debug_info *info)
{
	vector_for_each(unit, &info->units) {
		vector_for_each(function, &unit->functions)
			vector_deinit(&function->calls);
		vector_deinit(&unit->functions);
		vector_deinit(&unit->function_ranges);
		vector_deinit(&unit->rows);
		vector_deinit(&unit->files);
	}
	vector_deinit(&info->units);
	vector_deinit(&info->unit_ranges);
	dwarf_end(info->dwarf);
	dwarf_end(info->shared_dwarf);
	elf_file_close(info->shared_file);
}

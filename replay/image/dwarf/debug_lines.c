/* Line tables, thinned as GDB thins them so that stepping stops at the same addresses. */
#include <dwarf.h>

#include "replay/base/text.h"
#include "replay/image/dwarf/debug_info.h"

static bool is_within(const char *path, const char *directory)
{
	return text_starts_with(path, directory) && path[strlen(directory)] == '/';
}

static unsigned version_of(const struct debug_unit *unit)
{
	Dwarf_Half version = 0;

	dwarf_cu_info(unit->die.cu, &version, NULL, NULL, NULL, NULL, NULL, NULL);
	return version;
}

/* libdw has joined NAME to its directory, which may be the compiler's or relative to that. */
static struct source_file name_file(struct debug_info *info, struct debug_unit *unit,
				    const char *name)
{
	const char *directory = debug_string(&unit->die, DW_AT_comp_dir);
	const char *unit_name = debug_string(&unit->die, DW_AT_name);
	struct source_file source = { .file = name, .path = name };

	if (!directory)
		return source;
	if (is_within(name, directory)) {
		const char *rest = name + strlen(directory) + 1;
		bool is_main_file = unit_name && strcmp(rest, unit_name) == 0;
		bool is_named_in_full = unit_name && strcmp(name, unit_name) == 0;

		/* From DWARF 5 on, GDB counts the compiler's directory as part of other names. */
		if (version_of(unit) < 5 ? is_main_file || (!strchr(rest, '/') && !is_named_in_full)
					 : is_main_file && *directory == '/')
			source.file = rest;
	} else if (*name != '/') {
		source.path =
			names_take(info->names, text_format("%s/%s", directory, name)) ?: name;
	}
	return source;
}

static struct bkt_error *read_files(struct debug_info *info, struct debug_unit *unit)
{
	Dwarf_Files *files;
	size_t count;

	if (!dwarf_hasattr(&unit->die, DW_AT_stmt_list))
		return NULL;
	if (dwarf_getsrcfiles(&unit->die, &files, &count) != 0)
		return debug_info_error();
	for (size_t i = 0; i < count; i++) {
		const char *name = dwarf_filesrc(files, i, NULL, NULL) ?: "";

		TRY(vector_push(&unit->files, name_file(info, unit, name)));
	}
	return NULL;
}

void debug_read_files(struct debug_info *info, struct debug_unit *unit)
{
	if (!unit->has_read_files)
		debug_info_complain(info, read_files(info, unit));
	unit->has_read_files = true;
}

const struct source_file *debug_file_at(struct debug_info *info, struct debug_unit *unit,
					uint64_t index)
{
	debug_read_files(info, unit);
	return index < unit->files.count ? &unit->files.items[index] : NULL;
}

struct row_filter {
	struct debug_unit *unit;
	const char *last_path; /* Of the last row kept in this sequence. */
	uint32_t last_line;
	uint32_t previous_line; /* Of the row before, kept or not. */
	uint64_t previous_address;
	bool has_statement_here;
	bool has_discriminator; /* A row of this line had a discriminator. */
};

static void drop_rows_at(struct debug_unit *unit, uint64_t address)
{
	while (unit->rows.count && vector_last(&unit->rows)->address == address)
		unit->rows.count--;
}

static struct bkt_error *end_sequence(struct row_filter *filter, uint64_t address)
{
	struct debug_unit *unit = filter->unit;

	*filter = (struct row_filter){ .unit = unit };
	drop_rows_at(unit, address);
	return vector_push(&unit->rows, (struct line_row){ .address = address });
}

static struct bkt_error *add_row(struct row_filter *filter, struct line_row row,
				 unsigned discriminator)
{
	struct debug_unit *unit = filter->unit;
	const char *path = unit->files.items[row.file].path;
	bool file_changed = !filter->last_path || strcmp(path, filter->last_path) != 0;

	if (row.line != filter->previous_line)
		filter->has_discriminator = false;
	if (row.address != filter->previous_address)
		filter->has_statement_here = false;
	filter->has_discriminator |= discriminator != 0;
	filter->previous_line = row.line;
	filter->previous_address = row.address;

	bool hides_statement = file_changed && filter->has_statement_here && !row.is_statement;
	bool repeats = !file_changed && row.line == filter->last_line && filter->has_discriminator;

	filter->has_statement_here |= row.is_statement;
	if (row.line == 0 || hides_statement || repeats)
		return NULL;
	if (file_changed)
		drop_rows_at(unit, row.address);
	filter->last_path = path;
	filter->last_line = row.line;
	return vector_push(&unit->rows, row);
}

static struct bkt_error *read_rows(struct debug_info *info, struct debug_unit *unit)
{
	struct row_filter filter = { .unit = unit };
	Dwarf_Lines *lines;
	size_t count;

	debug_read_files(info, unit);
	if (unit->files.count == 0)
		return NULL;
	if (dwarf_getsrclines(&unit->die, &lines, &count) != 0)
		return debug_info_error();

	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(lines, i);
		Dwarf_Addr address = 0;
		Dwarf_Files *files;
		size_t file;
		int number = 0;
		unsigned discriminator = 0;
		bool is_statement = false;
		bool ends_prologue = false;
		bool is_end = false;

		dwarf_lineaddr(line, &address);
		dwarf_lineno(line, &number);
		dwarf_linediscriminator(line, &discriminator);
		dwarf_linebeginstatement(line, &is_statement);
		dwarf_lineprologueend(line, &ends_prologue);
		dwarf_lineendsequence(line, &is_end);
		if (is_end) {
			TRY(end_sequence(&filter, address));
		} else if (dwarf_line_file(line, &files, &file) == 0 && file < unit->files.count &&
			   debug_unit_at(info, address)) {
			struct line_row row = { address, (uint32_t)number, file, is_statement,
						ends_prologue };

			TRY(add_row(&filter, row, discriminator));
		}
	}
	return NULL;
}

void debug_read_rows(struct debug_info *info, struct debug_unit *unit)
{
	if (!unit->has_read_rows)
		debug_info_complain(info, read_rows(info, unit));
	unit->has_read_rows = true;
}

/* Of several rows at one address: the last statement, or else the last. */
static const struct line_row *best_row(const struct debug_unit *unit, size_t last)
{
	const struct line_row *rows = unit->rows.items;

	for (size_t i = last + 1; i-- > 0 && rows[i].address == rows[last].address;) {
		if (rows[i].is_statement)
			return &rows[i];
	}
	return &rows[last];
}

bool debug_line_at(struct debug_info *info, uint64_t address, struct source_line *ret)
{
	const owned_range_vector *ranges = &info->unit_ranges;
	const struct owned_range *range = owned_ranges_find(ranges, address);

	if (!range) {
		size_t next = count_up_to(ranges, address);

		ret->end = next < ranges->count ? ranges->items[next].start : UINT64_MAX;
		return false;
	}

	struct debug_unit *unit = &info->units.items[range->owner];

	debug_read_rows(info, unit);

	size_t count = count_up_to(&unit->rows, address);

	ret->end = range->end;
	if (count < unit->rows.count)
		ret->end = MIN(ret->end, unit->rows.items[count].address);
	if (count == 0 || unit->rows.items[count - 1].line == 0)
		return false;

	const struct line_row *row = best_row(unit, count - 1);

	ret->file = unit->files.items[row->file].file;
	ret->path = unit->files.items[row->file].path;
	ret->line = row->line;
	ret->start = row->address;
	ret->is_statement = row->is_statement;
	return true;
}

uint64_t debug_prologue_end(struct debug_info *info, struct debug_unit *unit, uint64_t start,
			    uint64_t end)
{
	debug_read_rows(info, unit);
	for (size_t i = count_up_to(&unit->rows, start - 1);
	     i < unit->rows.count && unit->rows.items[i].address < end; i++) {
		if (unit->rows.items[i].ends_prologue)
			return unit->rows.items[i].address;
	}
	return 0;
}

/* The functions of a compilation unit, and the calls that were inlined into them. */
#include <dwarf.h>

#include "replay/base/text.h"
#include "replay/image/dwarf/debug_info.h"

enum {
	MAX_DIE_DEPTH = 256, /* What is nested deeper is not seen. */
};

/* Goes through the entries below one, parents first. */
struct die_walk {
	Dwarf_Die path[MAX_DIE_DEPTH];
	size_t depth;
};

static Dwarf_Die *walk_next(struct die_walk *walk, bool enter)
{
	Dwarf_Die *path = walk->path;

	if (enter && walk->depth + 1 < MAX_DIE_DEPTH &&
	    dwarf_child(&path[walk->depth], &path[walk->depth + 1]) == 0)
		return &path[++walk->depth];
	for (; walk->depth > 0; walk->depth--) {
		if (dwarf_siblingof(&path[walk->depth], &path[walk->depth]) == 0)
			return &path[walk->depth];
	}
	return NULL;
}

static Dwarf_Die *walk_first(struct die_walk *walk, const Dwarf_Die *root)
{
	walk->path[0] = *root;
	walk->depth = 0;
	return walk_next(walk, true);
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value
											 : 0;
}

static bool has_location_list(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	unsigned form = dwarf_whatform(dwarf_attr(die, DW_AT_location, &attribute));

	return form == DW_FORM_sec_offset || form == DW_FORM_loclistx || form == DW_FORM_data4 ||
	       form == DW_FORM_data8;
}

static struct bkt_error *add_function(struct debug_info *info, struct debug_unit *unit,
				      Dwarf_Die *die)
{
	size_t first = unit->function_ranges.count;

	TRY(vector_reserve(&unit->functions, unit->functions.count + 1));

	struct bkt_error *error =
		debug_info_ranges(info, die, unit->functions.count, &unit->function_ranges);

	if (unit->function_ranges.count > first) {
		unit->functions.items[unit->functions.count++] = (struct debug_function){
			.die = *die,
			.unit = unit,
			.entry = unit->function_ranges.items[first].start,
		};
	}
	return error;
}

static struct bkt_error *read_functions(struct debug_info *info, struct debug_unit *unit)
{
	struct die_walk walk;

	for (Dwarf_Die *die = walk_first(&walk, &unit->die); die; die = walk_next(&walk, true)) {
		int tag = dwarf_tag(die);

		if (tag == DW_TAG_subprogram)
			TRY(add_function(info, unit, die));
		else if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			unit->has_location_lists =
				unit->has_location_lists || has_location_list(die);
	}
	return NULL;
}

void debug_read_functions(struct debug_info *info, struct debug_unit *unit)
{
	if (unit->has_read_functions)
		return;
	unit->has_read_functions = true;
	debug_info_complain(info, read_functions(info, unit));
	owned_ranges_sort(&unit->function_ranges);
}

struct debug_function *debug_function_at(struct debug_info *info, uint64_t address)
{
	struct debug_unit *unit = debug_unit_at(info, address);

	if (!unit)
		return NULL;
	debug_read_functions(info, unit);

	const struct owned_range *range = owned_ranges_find(&unit->function_ranges, address);

	return range ? &unit->functions.items[range->owner] : NULL;
}

const char *debug_function_name(struct debug_info *info, Dwarf_Die *die, const char *symbol,
				enum name_style style)
{
	const char *linked =
		debug_string(die, DW_AT_linkage_name) ?: debug_string(die, DW_AT_MIPS_linkage_name);

	/* GCC gives no linkage name for a C++ function that is local to its file. */
	if (!linked && symbol && name_is_mangled(symbol))
		linked = symbol;
	if (linked)
		return names_demangle(info->names, linked, style);

	const char *name = debug_string(die, DW_AT_name);
	bool wants_parameters = style != NAME_BARE && dwarf_tag(die) == DW_TAG_subprogram;

	return name && wants_parameters ? debug_signature(info, die, name) : name;
}

/* Where the function that DIE is a copy of is defined, or NULL. After LTO another unit says so. */
static const char *defining_path(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	if (!dwarf_attr_integrate(die, DW_AT_decl_file, &attribute))
		return NULL;
	if (attribute.cu != die->cu)
		return dwarf_decl_file(die);

	const struct source_file *source =
		debug_file_at(info, unit, number_of(die, DW_AT_decl_file));

	return source ? source->path : NULL;
}

static struct bkt_error *add_call(struct debug_info *info, struct debug_function *function,
				  Dwarf_Die *die, uint32_t depth)
{
	AUTO_VECTOR owned_range_vector ranges = { 0 };

	TRY(debug_info_ranges(info, die, 0, &ranges));
	if (ranges.count == 0)
		return NULL;

	const struct source_file *source =
		dwarf_hasattr(die, DW_AT_call_file)
			? debug_file_at(info, function->unit, number_of(die, DW_AT_call_file))
			: NULL;
	struct inlined_call call = {
		.name = debug_function_name(info, die, NULL, NAME_BARE) ?: "??",
		.call_file = source ? source->file : NULL,
		.call_path = source ? source->path : NULL,
		.call_line = number_of(die, DW_AT_call_line),
		.path = defining_path(info, function->unit, die),
		.line = number_of(die, DW_AT_decl_line),
		.depth = depth,
		.entry = ranges.items[0].start,
	};

	vector_for_each(range, &ranges) {
		call.start = range->start;
		call.end = range->end;
		TRY(vector_push(&function->calls, call));
	}
	return NULL;
}

static struct bkt_error *read_calls(struct debug_info *info, struct debug_function *function)
{
	uint32_t inline_depths[MAX_DIE_DEPTH] = { 0 };
	struct die_walk walk;
	bool enter;

	for (Dwarf_Die *die = walk_first(&walk, &function->die); die;
	     die = walk_next(&walk, enter)) {
		int tag = dwarf_tag(die);

		enter = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
		inline_depths[walk.depth] = inline_depths[walk.depth - 1];
		if (tag == DW_TAG_inlined_subroutine)
			TRY(add_call(info, function, die, ++inline_depths[walk.depth]));
	}
	return NULL;
}

const inlined_call_vector *debug_inlined_calls(struct debug_info *info,
					       struct debug_function *function)
{
	if (!function->has_read_calls)
		debug_info_complain(info, read_calls(info, function));
	function->has_read_calls = true;
	return &function->calls;
}

bool debug_function_source(struct debug_info *info, struct debug_function *function,
			   struct source_line *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index;

	/* A file number belongs to the unit that holds it, which after LTO is another. */
	if (dwarf_formudata(dwarf_attr_integrate(&function->die, DW_AT_decl_file, &attribute),
			    &index) == 0 &&
	    attribute.cu == function->die.cu) {
		const struct source_file *source = debug_file_at(info, function->unit, index);

		if (source) {
			*ret = (struct source_line){ source->file, source->path };
			ret->line = number_of(&function->die, DW_AT_decl_line);
			return true;
		}
	}
	return debug_line_at(info, function->entry, ret);
}

static struct bkt_error *find_in_unit(struct debug_info *info, struct debug_unit *unit,
				      const char *wanted, symbol_vector *found)
{
	AUTO_VECTOR owned_range_vector ranges = { 0 };
	struct die_walk walk;
	size_t stem_length;
	const char *stem = name_stem(wanted, &stem_length);

	for (Dwarf_Die *die = walk_first(&walk, &unit->die); die; die = walk_next(&walk, true)) {
		int tag = dwarf_tag(die);

		if ((tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine) ||
		    !(dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)))
			continue;

		const char *short_name = debug_string(die, DW_AT_name);

		/* Go's short names begin with their package. */
		if (!short_name || !memmem(short_name, strlen(short_name), stem, stem_length))
			continue;

		const char *name = debug_function_name(info, die, NULL, NAME_SIGNATURE);

		if (!name_matches(name, wanted) && strcmp(short_name, wanted) != 0)
			continue;
		ranges.count = 0;
		TRY(debug_info_ranges(info, die, 0, &ranges));
		if (ranges.count == 0)
			continue;

		struct symbol symbol = {
			.name = name,
			.kind = tag == DW_TAG_subprogram ? SYMBOL_FUNCTION : SYMBOL_INLINED,
			.address = ranges.items->start,
			.size = ranges.items->end - ranges.items->start,
		};

		TRY(vector_push(found, symbol));
	}
	return NULL;
}

struct bkt_error *debug_find_functions(struct debug_info *info, const char *wanted,
				       symbol_vector *found)
{
	for (size_t i = 0; i < info->units.count; i++) {
		TRY(observer_progress(info->observer, "Reading symbols", i, info->units.count));
		TRY(find_in_unit(info, &info->units.items[i], wanted, found));
	}
	return NULL;
}

/* GDB shows parameter types for every function in a C++ file, also main and extern "C" ones. */
#include <dwarf.h>

#include "replay/base/text.h"
#include "replay/image/dwarf/debug_info.h"

enum {
	MAX_MODIFIERS = 16,
};

static bool is_cxx(Dwarf_Die *die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

/* Moves DIE on to its type. False for void. */
static bool follow_type(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), die);
}

static const char *modifier_of(Dwarf_Die *type)
{
	switch (dwarf_tag(type)) {
	case DW_TAG_pointer_type:
		return "*";
	case DW_TAG_reference_type:
		return "&";
	case DW_TAG_rvalue_reference_type:
		return "&&";
	case DW_TAG_const_type:
		return " const";
	case DW_TAG_volatile_type:
		return " volatile";
	case DW_TAG_restrict_type:
		return "";
	default:
		return NULL;
	}
}

/* From GCC's spelling to the demangler's. */
static const char *usual_spelling(const char *name)
{
	static const char *const spellings[][2] = {
		{ "short int", "short" },
		{ "short unsigned int", "unsigned short" },
		{ "long int", "long" },
		{ "long unsigned int", "unsigned long" },
		{ "long long int", "long long" },
		{ "long long unsigned int", "unsigned long long" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		if (strcmp(name, spellings[i][0]) == 0)
			return spellings[i][1];
	}
	return name;
}

static bool write_named_type(FILE *stream, Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	AUTO_FREE Dwarf_Die *scopes = NULL;

	if (!name)
		return false;
	if (dwarf_tag(type) != DW_TAG_base_type) {
		/* The first is the type itself, and the last its unit. */
		for (int i = dwarf_getscopes_die(type, &scopes) - 2; i > 0; i--)
			fprintf(stream,
				"%s::", dwarf_diename(&scopes[i]) ?: "(anonymous namespace)");
	}
	fputs(usual_spelling(name), stream);
	return true;
}

/* False for a type with no name of its own, such as a pointer to a function. */
static bool write_type_of(FILE *stream, Dwarf_Die die)
{
	const char *modifiers[MAX_MODIFIERS];
	size_t count = 0;
	bool has_type;

	while ((has_type = follow_type(&die)) && modifier_of(&die)) {
		const char *modifier = modifier_of(&die);

		if (count == MAX_MODIFIERS)
			return false;
		/* That the parameter itself is const is no part of the signature. */
		modifiers[count] = count == 0 && *modifier == ' ' ? "" : modifier;
		count++;
	}
	if (!has_type)
		fputs("void", stream);
	else if (!write_named_type(stream, &die))
		return false;
	while (count > 0)
		fputs(modifiers[--count], stream);
	return true;
}

static bool write_parameters(FILE *stream, Dwarf_Die *function)
{
	const char *separator = "";
	Dwarf_Die child;

	for (int status = dwarf_child(function, &child); status == 0;
	     status = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);

		if (tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters)
			continue;
		fputs(separator, stream);
		separator = ", ";
		if (tag == DW_TAG_unspecified_parameters)
			fputs("...", stream);
		else if (!write_type_of(stream, child))
			return false;
	}
	return true;
}

const char *debug_signature(struct debug_info *info, Dwarf_Die *function, const char *name)
{
	AUTO_FREE char *parameters = NULL;
	size_t size;
	FILE *stream = is_cxx(function) ? open_memstream(&parameters, &size) : NULL;

	if (!stream)
		return name;

	bool is_whole = write_parameters(stream, function);

	if (fclose(stream) != 0 || !is_whole)
		return name;
	return names_take(info->names, text_format("%s(%s)", name, parameters)) ?: name;
}

/*
 * A module's DWARF, in the module's own addresses. Each compilation unit is read when it is first
 * needed. What is damaged is reported once and then treated as absent.
 */
#ifndef BACKTRAIL_IMAGE_DWARF_DEBUG_INFO_H
#define BACKTRAIL_IMAGE_DWARF_DEBUG_INFO_H

#include <elfutils/libdw.h>

#include "replay/image/common/names.h"
#include "replay/image/common/range.h"
#include "replay/image/common/symbol.h"
#include "replay/image/elf/debuginfod.h"
#include "replay/image/elf/elf_file.h"
#include "replay/image/elf/file_keeper.h"

struct source_file {
	const char *file;
	const char *path;
};

struct line_row {
	uint64_t address;
	uint32_t line; /* 0 where a sequence ends. */
	uint32_t file : 30;
	uint32_t is_statement : 1;
	uint32_t ends_prologue : 1;
};

struct debug_function {
	Dwarf_Die die;
	struct debug_unit *unit;
	uint64_t entry;
	bool has_read_calls;
	inlined_call_vector calls; /* Callers come before their callees. */
};

/* A range of code, and the index of the unit or function that it belongs to. */
struct owned_range {
	uint64_t start;
	uint64_t end;
	size_t owner;
};

typedef VECTOR(struct owned_range) owned_range_vector;

struct debug_unit {
	Dwarf_Die die;

	bool has_read_files;
	VECTOR(struct source_file) files;

	bool has_read_rows;
	VECTOR(struct line_row) rows;

	bool has_read_functions;
	bool has_location_lists; /* Variables can be found within prologues too. */
	VECTOR(struct debug_function) functions;
	owned_range_vector function_ranges;
};

struct debug_info {
	const char *module_path;
	const struct elf_file *code; /* For its segments. */
	struct names *names;
	const struct observer *observer;
	const struct file_keeper *keeper;
	struct fetcher *fetcher;
	bool has_complained;

	Dwarf *dwarf;
	struct elf_file *shared_file;
	Dwarf *shared_dwarf;
	VECTOR(struct debug_unit) units;
	owned_range_vector unit_ranges;
};

/* Reads the list of units from FILE into INFO, whose first four members are set. */
void debug_info_open(struct debug_info *info, const struct elf_file *file,
		     const char *debug_directory);
void debug_info_deinit(struct debug_info *info);

bool debug_info_is_in(const struct elf_file *file);

/* Tells the user of ERROR, if it is the first, and frees it. */
void debug_info_complain(struct debug_info *info, struct bkt_error *error);

/* What libdw last failed with. */
struct bkt_error *debug_info_error(void);

/* Adds the ranges of DIE that hold code, in the order in which it lists them. */
MUST_CHECK struct bkt_error *debug_info_ranges(const struct debug_info *info, Dwarf_Die *die,
					       size_t owner, owned_range_vector *ranges);

void owned_ranges_sort(owned_range_vector *ranges);
const struct owned_range *owned_ranges_find(const owned_range_vector *ranges, uint64_t address);

struct debug_unit *debug_unit_at(const struct debug_info *info, uint64_t address);

/* The string in attribute NAME of DIE, or of what it is an instance of; or NULL. */
const char *debug_string(Dwarf_Die *die, unsigned name);

/* debug_lines.c */

void debug_read_files(struct debug_info *info, struct debug_unit *unit);
void debug_read_rows(struct debug_info *info, struct debug_unit *unit);

/* File number INDEX of UNIT, or NULL. */
const struct source_file *debug_file_at(struct debug_info *info, struct debug_unit *unit,
					uint64_t index);

/* The line at ADDRESS. If there is none, only END is set: there is none before that either. */
bool debug_line_at(struct debug_info *info, uint64_t address, struct source_line *ret);

/* Where the compiler says that the prologue of the function from START to END ends, or 0. */
uint64_t debug_prologue_end(struct debug_info *info, struct debug_unit *unit, uint64_t start,
			    uint64_t end);

/* debug_functions.c */

void debug_read_functions(struct debug_info *info, struct debug_unit *unit);
struct debug_function *debug_function_at(struct debug_info *info, uint64_t address);
const inlined_call_vector *debug_inlined_calls(struct debug_info *info,
					       struct debug_function *function);

/* SYMBOL is the function's ELF symbol, or NULL. Returns NULL if it has no name. */
const char *debug_function_name(struct debug_info *info, Dwarf_Die *die, const char *symbol,
				enum name_style style);

/* Adds the functions and inlined copies that name_matches() WANTED. It reads every unit. */
MUST_CHECK struct bkt_error *debug_find_functions(struct debug_info *info, const char *wanted,
						  symbol_vector *found);

bool debug_function_source(struct debug_info *info, struct debug_function *function,
			   struct source_line *ret);

/* debug_signature.c */

/* NAME with the types of FUNCTION's parameters if it is in C++; else NAME itself. */
const char *debug_signature(struct debug_info *info, Dwarf_Die *function, const char *name);

#endif

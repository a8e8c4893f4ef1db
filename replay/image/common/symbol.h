/* Functions, symbols, lines and inlined calls, as the readers of ELF and DWARF give them. */
#ifndef BACKTRAIL_IMAGE_COMMON_SYMBOL_H
#define BACKTRAIL_IMAGE_COMMON_SYMBOL_H

#include "replay/base/vector.h"

/* Names a module at one load address. 0 is memory of which nothing is known. */
typedef uint32_t mapping_id;

/* Names a function in one mapping. Each mapping has one more for the code outside all others. */
typedef uint32_t function_id;

struct function {
	const char *symbol; /* As linked; NULL where only unwind tables, or nothing, tell of it. */
	uint64_t start;     /* Run-time addresses; both 0 for the code outside all functions. */
	uint64_t end;
	mapping_id mapping;
};

struct source_line {
	const char *file; /* As the compiler was given it: what GDB prints. */
	const char *path; /* Where to look for the text. */
	uint32_t line;
	uint64_t start; /* The run-time addresses of this line-table entry. */
	uint64_t end;
	bool is_statement;
};

/* Any of the strings may be NULL. */
struct function_record {
	struct function function;
	const char *name;       /* From image_function_name(). */
	const char *frame_name; /* From image_function_frame_name(). */
	uint64_t entry;         /* START, except in a part moved out of a function. */
	uint64_t body;          /* From image_skip_prologue(). */
	const char *file;       /* From image_function_source(). */
	const char *path;
	uint32_t line;
};

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_IFUNC,   /* The address is that of a resolver, which returns the real function's. */
	SYMBOL_PLT,     /* Found as "NAME@plt"; also as NAME, for use when nothing defines it. */
	SYMBOL_INLINED, /* A copy within another function; it has no prologue. */
	SYMBOL_DATA,
};

struct symbol {
	const char *name; /* Demangled. */
	enum symbol_kind kind;
	uint64_t address;
	uint64_t size;
};

typedef VECTOR(struct symbol) symbol_vector;
typedef VECTOR(struct source_line) source_line_vector;
typedef VECTOR(const char *) name_vector;

/* One address range of a function that the compiler expanded within another. */
struct inlined_call {
	const char *name;
	const char *call_file; /* Where the call is; NULL if that is not known. */
	const char *call_path;
	uint32_t call_line;
	const char *path; /* Where the function is defined; NULL if that is not known. */
	uint32_t line;
	uint32_t depth; /* 1 if the caller is a real function. */
	uint64_t entry; /* The first address of the whole copy. */
	uint64_t start;
	uint64_t end;
};

typedef VECTOR(struct inlined_call) inlined_call_vector;

#endif

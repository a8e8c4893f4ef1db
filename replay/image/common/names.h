/* Strings that live as long as an image, and the names that people know symbols by. */
#ifndef BACKTRAIL_IMAGE_COMMON_NAMES_H
#define BACKTRAIL_IMAGE_COMMON_NAMES_H

#include "replay/base/hash_map.h"

/* Holds one copy of each string. All zeros is an empty pool. */
struct names {
	struct hash_map strings;
	size_t size; /* Of them all, in bytes. */
};

void names_deinit(struct names *names);

/* The pool's copy of TEXT. NULL if TEXT is NULL, or if memory ran out. */
const char *names_add(struct names *names, const char *text);

/* The same for a string from malloc, which it frees. */
const char *names_take(struct names *names, char *text);

enum name_style {
	NAME_FULL,      /* GDB's name for an ELF symbol: int max<int>(int, int) [clone .cold] */
	NAME_SIGNATURE, /* For a function with debug information: max<int>(int, int) */
	NAME_BARE,      /* max<int> */
};

bool name_is_mangled(const char *symbol);

/* SYMBOL demangled as C++ or Rust; or else SYMBOL itself. */
const char *names_demangle(struct names *names, const char *symbol, enum name_style style);

/*
 * Whether a user who writes WANTED means the demangled NAME. Outer scopes, template arguments,
 * parameters, ABI tags, a symbol version, Rust's traits and the directories of Go's packages may be
 * left out, and spaces do not count.
 */
bool name_matches(const char *name, const char *wanted);

/* The same, but no scope may be left out. */
bool name_matches_whole(const char *name, const char *wanted);

/* The last identifier in WANTED before any parameters: it is part of each symbol that matches. */
const char *name_stem(const char *wanted, size_t *length);

#endif

/* Where the user says that source files are. All zeros is nowhere special. */
#ifndef BACKTRAIL_CLI_PROMPT_SOURCE_PATH_H
#define BACKTRAIL_CLI_PROMPT_SOURCE_PATH_H

#include "src/cli/prompt/command.h"

struct substitution {
	char *from;
	char *to;
};

struct source_path {
	string_vector directories;
	VECTOR(struct substitution) rules;
};

void source_path_deinit(struct source_path *search);

/* Puts DIRECTORY at INDEX, or moves it there. */
MUST_CHECK struct bkt_error *source_path_insert(struct source_path *search, size_t index,
						const char *directory);

/* It replaces an earlier rule for FROM. */
MUST_CHECK struct bkt_error *source_path_add_rule(struct source_path *search, const char *from,
						  const char *to);

/* Removes the rule for FROM, or with NULL all. Returns whether there was one. */
bool source_path_remove_rules(struct source_path *search, const char *from);

/* What follows the directory FROM in PATH; NULL if PATH is not in there. */
const char *path_after(const char *path, const char *from);

/* Appends the places to try, in GDB's order, for the source that a line has as FILE and PATH. */
MUST_CHECK struct bkt_error *source_path_candidates(const struct source_path *search,
						    const char *file, const char *path,
						    string_vector *places);

#endif

/* The program that `run` starts: its arguments, redirections and environment. */
#ifndef BACKTRAIL_CLI_PROMPT_PROGRAM_H
#define BACKTRAIL_CLI_PROMPT_PROGRAM_H

#include "src/cli/prompt/command.h"
#include "src/target/target.h"

struct program {
	char *path;                /* NULL if there is none. */
	char *arguments;           /* As a shell would read them; NULL for none. */
	string_vector environment; /* Changes: NAME=VALUE, or a NAME to remove. */
};

void program_deinit(struct program *program);

/* Finds ARGV[0] as the shell does, or else in the current directory. */
MUST_CHECK struct bkt_error *program_init(struct program *program, char *const *argv);

/* Quotes, variables, wildcards and redirections work; commands are never run. */
MUST_CHECK struct bkt_error *program_launch(const struct program *program, bool fixed_addresses,
					    struct target *target);

/* WORD as a shell reads it back. The caller frees it; NULL if memory ran out. */
char *shell_quote(const char *word);

#endif

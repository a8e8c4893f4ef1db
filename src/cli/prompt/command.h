/* The prompt's commands. A name may have several words, each of which may be abbreviated. */
#ifndef BACKTRAIL_CLI_PROMPT_COMMAND_H
#define BACKTRAIL_CLI_PROMPT_COMMAND_H

#include <stdbool.h>

#include "replay/base/vector.h"

struct session;

enum {
	MAX_COMMAND_NAME = 128,
	MAX_COMMAND_LINE = 128 * 1024,
};

enum command_flags {
	NO_REPEAT = 1 << 0,  /* Enter does not run it again. */
	IN_MONITOR = 1 << 1, /* It runs no process, so the GDB server can offer it. */
	TAKES_LOCATION = 1 << 2,
	TAKES_FILE = 1 << 3,
	TAKES_COMMAND = 1 << 4,
	IS_ABSENT = 1 << 5, /* It is GDB's, and only says what to use in its place. */
};

struct command {
	const char *name;
	const char *usage; /* Of its arguments; NULL if it takes none. */
	/* ARGS has no space at either end. */
	struct bkt_error *(*run)(struct session *session, const struct command *command,
				 const char *args);
	const char *help; /* A one-line summary, and perhaps more lines. NULL keeps it unlisted. */
	unsigned flags;
	int variant;                /* For commands that share a function. */
	const char *const *choices; /* Words that the argument can be, ending with NULL. */
	const char *topic;          /* Filled in by the table. */
};

typedef VECTOR(char *) string_vector;

struct command_table {
	VECTOR(struct command) commands;
	string_vector strings; /* That generated commands point to. */
	/* Handles a line that is only the first words of some commands, such as "info". */
	struct bkt_error *(*run_prefix)(struct session *session, const char *prefix);
};

typedef struct bkt_error *command_filler(struct command_table *table);

/* What a line begins with. */
struct command_match {
	const struct command *command; /* NULL if it is only the first words of commands. */
	char name[MAX_COMMAND_NAME];   /* The words that matched, written out. */
	const char *args;
};

void command_table_deinit(struct command_table *table);
void string_vector_deinit(string_vector *strings);

/* Takes TEXT over, which may be NULL for lack of memory. */
MUST_CHECK struct bkt_error *string_vector_take(string_vector *strings, char *text);

/* COMMANDS ends with one that has no name. */
MUST_CHECK struct bkt_error *command_table_add(struct command_table *table, const char *topic,
					       const struct command *commands);

/* Adds COMMAND, named by PREFIX, its own name and SUFFIX. */
MUST_CHECK struct bkt_error *command_table_generate(struct command_table *table, const char *prefix,
						    struct command command, const char *suffix);

MUST_CHECK struct bkt_error *command_match(const struct command_table *table, const char *line,
					   struct command_match *ret);

/* If NAME continues the words in PREFIX, which may be none, the rest of it. */
const char *command_name_after(const char *name, const char *prefix);

/* Appends each word that begins with START and can follow PREFIX, once. */
MUST_CHECK struct bkt_error *command_next_words(const struct command_table *table,
						const char *prefix, const char *start,
						string_vector *words);

/* The INDEXth short name of the command called NAME, or NULL. */
const char *command_alias(const char *name, size_t index);

#endif

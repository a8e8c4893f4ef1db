/* Reading the arguments of the prompt's commands. */
#ifndef BACKTRAIL_CLI_PROMPT_ARGUMENTS_H
#define BACKTRAIL_CLI_PROMPT_ARGUMENTS_H

#include "src/cli/prompt/session.h"

/* Letters after slashes, as in /cli or /m /pf. */
struct modifiers {
	uint32_t letters;
	uint64_t number; /* After the letter that takes one. */
};

const char *skip_spaces(const char *text);

/* Copies the next word, cut to fit, and moves past it and the spaces after it. */
void next_word(const char **text, char *word, size_t size);

/* An error if anything is left. */
MUST_CHECK struct bkt_error *parse_end(const char *text);

/* A number of times, which is 1 if TEXT is empty. */
MUST_CHECK struct bkt_error *parse_count(const char *text, uint64_t *ret);

/* The next N or N-M of a list with spaces between its items. */
MUST_CHECK struct bkt_error *parse_number_range(const char **text, uint64_t *first, uint64_t *last);

/* All of TEXT, perhaps in quotes, with ~/ expanded. The caller frees it. */
MUST_CHECK struct bkt_error *parse_path(const char *text, char **ret);

/* The index among CHOICES, which end with NULL, of the one that TEXT is or abbreviates. */
MUST_CHECK struct bkt_error *parse_choice(const char *text, const char *const *choices,
					  size_t *ret);

/* In ALLOWED, a letter followed by '#' takes a number. */
MUST_CHECK struct bkt_error *parse_modifiers(const char **text, const char *allowed,
					     struct modifiers *ret);

static inline bool has_modifier(struct modifiers modifiers, char letter)
{
	return modifiers.letters >> (letter - 'a') & 1;
}

/* Numbers, $registers and symbols, added and subtracted. It stops at anything else. */
MUST_CHECK struct bkt_error *parse_address(struct session *session, const char **text,
					   uint64_t *ret);

/* FUNCTION, FILE:FUNCTION, FILE:LINE, LINE, *ADDRESS, or nothing for the selected frame's PC. */
MUST_CHECK struct bkt_error *parse_location(struct session *session, const char *text,
					    struct location_spec *ret);

/* FUNCTION, FILE:FUNCTION or FILE:LINE: those that need no program to be understood. */
MUST_CHECK struct bkt_error *parse_plain_location(const char *text, struct location_spec *ret);

/* Parses TEXT, and fails unless it stands for some code. */
MUST_CHECK struct bkt_error *find_location(struct session *session, const char *text,
					   struct location_search *ret);

/*
 * Where the code of LOCATION begins. Unlike a breakpoint's, these sites do not skip a prologue.
 * For a line without code they are those of the next line that has some.
 */
MUST_CHECK struct bkt_error *find_code_start(struct session *session,
					     const struct location_spec *location,
					     struct location_search *ret);

/* The site that is loaded now, or else the first. */
const struct site *preferred_site(struct session *session, const site_vector *sites);

/* A bare address gets the mapping that the selected thread sees there. */
struct code_location place_of_site(struct session *session, const struct site *site);

/* The index of the register called NAME, without a dollar sign. */
bool find_register(const struct arch *arch, const char *name, unsigned *ret);

/* If there is no current file yet, takes the selected frame's, or else main()'s. */
MUST_CHECK struct bkt_error *need_current_file(struct session *session);

#endif

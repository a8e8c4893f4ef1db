/* What Tab offers. */
#ifndef BACKTRAIL_CLI_PROMPT_COMPLETE_H
#define BACKTRAIL_CLI_PROMPT_COMPLETE_H

#include "src/cli/prompt/session.h"

/* Appends the ways to finish WORD, which follows BEFORE on the line, or asks for file names. */
MUST_CHECK struct bkt_error *complete_word(struct session *session, const char *before,
					   const char *word, string_vector *words,
					   bool *wants_files);

#endif

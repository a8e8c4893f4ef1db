#include "src/cli/prompt/complete.h"

#include "replay/base/text.h"

static struct bkt_error *complete_symbol(struct image *image, const char *start,
					 string_vector *words)
{
	AUTO_VECTOR name_vector names = { 0 };

	for (mapping_id mapping = 0; mapping < image_mapping_count(image); mapping++) {
		if (image_mapping(image, mapping).module)
			TRY(image_complete_symbol(image, mapping, start, &names));
	}
	vector_for_each(name, &names)
		TRY(string_vector_take(words, text_escape(TEXT_TERMINAL, *name)));
	return NULL;
}

/* Follows commands that take commands, such as help, to the last one in TEXT. */
static struct bkt_error *match_innermost(const struct session *session, const char *text,
					 struct command_match *ret)
{
	do {
		TRY(command_match(&session->commands, text, ret));
		text = ret->args;
	} while (ret->command && (ret->command->flags & TAKES_COMMAND));
	return NULL;
}

struct bkt_error *complete_word(struct session *session, const char *before, const char *word,
				string_vector *words, bool *wants_files)
{
	struct command_match match;

	*wants_files = false;
	TRY(match_innermost(session, before, &match));
	if (!*match.args)
		TRY(command_next_words(&session->commands, match.name, word, words));
	if (!match.command)
		return NULL;

	*wants_files = match.command->flags & TAKES_FILE;
	for (const char *const *choice = match.command->choices; choice && *choice; choice++) {
		if (match.command->usage && text_starts_with(*choice, word))
			TRY(string_vector_take(words, strdup(*choice)));
	}
	if (match.command->flags & TAKES_LOCATION)
		return complete_symbol(session->target->trace->image, word, words);
	return NULL;
}

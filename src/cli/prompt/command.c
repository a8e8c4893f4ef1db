#include "src/cli/prompt/command.h"

#include <ctype.h>

#include "replay/base/text.h"

enum {
	MAX_WORD = 48,
	MAX_LISTED = 512,
};

/* GDB's, and our own for the histories. */
static const struct alias {
	const char *alias;
	const char *name;
} aliases[] = {
	{ "b", "break" },
	{ "bt", "backtrace" },
	{ "c", "continue" },
	{ "call-history", "record function-call-history" },
	{ "d", "delete" },
	{ "delete b", "delete breakpoints" },
	{ "dis", "disable" },
	{ "disa", "disable" },
	{ "do", "down" },
	{ "exit", "quit" },
	{ "f", "frame" },
	{ "fg", "continue" },
	{ "fi", "finish" },
	{ "h", "help" },
	{ "i", "info" },
	{ "info b", "info breakpoints" },
	{ "info r", "info registers" },
	{ "info s", "backtrace" },
	{ "info stack", "backtrace" },
	{ "instruction-history", "record instruction-history" },
	{ "l", "list" },
	{ "n", "next" },
	{ "ni", "nexti" },
	{ "p", "print" },
	{ "r", "run" },
	{ "rc", "reverse-continue" },
	{ "rec", "record" },
	{ "record b", "record btrace" },
	{ "record call-history", "record function-call-history" },
	{ "record f", "record function-call-history" },
	{ "record fi", "record find" },
	{ "record fin", "record find" },
	{ "record fu", "record function-call-history" },
	{ "record s", "record stop" },
	{ "rn", "reverse-next" },
	{ "rni", "reverse-nexti" },
	{ "rs", "reverse-step" },
	{ "rsi", "reverse-stepi" },
	{ "s", "step" },
	{ "set rec", "set record" },
	{ "show rec", "show record" },
	{ "si", "stepi" },
	{ "syscall-history", "record syscall-history" },
	{ "t", "thread" },
	{ "u", "until" },
	{ "where", "backtrace" },
};

void string_vector_deinit(string_vector *strings)
{
	vector_for_each(string, strings)
		free(*string);
	vector_deinit(strings);
}

struct bkt_error *string_vector_take(string_vector *strings, char *text)
{
	struct bkt_error *error = text ? vector_push(strings, text) : error_no_memory();

	if (error)
		free(text);
	return error;
}

void command_table_deinit(struct command_table *table)
{
	vector_deinit(&table->commands);
	string_vector_deinit(&table->strings);
}

struct bkt_error *command_table_add(struct command_table *table, const char *topic,
				    const struct command *commands)
{
	for (; commands->name; commands++) {
		TRY(vector_push(&table->commands, *commands));
		vector_last(&table->commands)->topic = topic;
	}
	return NULL;
}

struct bkt_error *command_table_generate(struct command_table *table, const char *prefix,
					 struct command command, const char *suffix)
{
	TRY(string_vector_take(&table->strings,
			       text_format("%s%s%s", prefix, command.name, suffix)));
	command.name = *vector_last(&table->strings);
	return vector_push(&table->commands, command);
}

const char *command_name_after(const char *name, const char *prefix)
{
	size_t length = strlen(prefix);

	if (length == 0)
		return name;
	return strncmp(name, prefix, length) == 0 && name[length] == ' ' ? name + length + 1 : NULL;
}

const char *command_alias(const char *name, size_t index)
{
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		if (strcmp(aliases[i].name, name) == 0 && index-- == 0)
			return aliases[i].alias;
	}
	return NULL;
}

static struct bkt_error *add_next_word(const char *name, const char *prefix, const char *start,
				       string_vector *words)
{
	const char *rest = command_name_after(name, prefix);
	if (!rest || strncasecmp(rest, start, strlen(start)) != 0)
		return NULL;

	size_t length = strcspn(rest, " ");
	vector_for_each(word, words) {
		if (strlen(*word) == length && strncmp(*word, rest, length) == 0)
			return NULL;
	}
	return string_vector_take(words, strndup(rest, length));
}

struct bkt_error *command_next_words(const struct command_table *table, const char *prefix,
				     const char *start, string_vector *words)
{
	vector_for_each(command, &table->commands)
		TRY(add_next_word(command->name, prefix, start, words));
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		/* The long ones can be abbreviated and completed in their turn. */
		if (strchr(aliases[i].alias, '-'))
			TRY(add_next_word(aliases[i].alias, prefix, start, words));
	}
	return NULL;
}

static const struct command *find_exact(const struct command_table *table, const char *name)
{
	vector_for_each(command, &table->commands) {
		if (strcmp(command->name, name) == 0)
			return command;
	}
	return NULL;
}

static const char *expand_alias(const char *prefix, const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		const char *rest = command_name_after(aliases[i].alias, prefix);

		if (rest && strcasecmp(rest, word) == 0)
			return aliases[i].name;
	}
	return NULL;
}

static void append_word(struct command_match *match, const char *word)
{
	const char *expansion = expand_alias(match->name, word);
	size_t length = expansion ? 0 : strlen(match->name);

	snprintf(match->name + length, sizeof(match->name) - length, "%s%s", length ? " " : "",
		 expansion ?: word);
}

static int compare_words(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static struct bkt_error *ambiguous(const char *prefix, const char *word, string_vector *words)
{
	char list[MAX_LISTED] = "";
	size_t length = 0;

	vector_sort(words, compare_words);
	for (size_t i = 0; i < words->count && length < sizeof(list); i++)
		length += snprintf(list + length, sizeof(list) - length, "%s%s", i ? ", " : "",
				   words->items[i]);
	return error_new(BKT_ERROR_INVALID, "Ambiguous %s%scommand \"%s\": %s.", prefix,
			 *prefix ? " " : "", word, list);
}

/* Adds WORD to MATCH, if it can follow. */
static struct bkt_error *match_word(const struct command_table *table, const char *word,
				    struct command_match *match, bool *matched)
{
	CLEANUP(string_vector_deinit) string_vector words = { 0 };
	const char *chosen = expand_alias(match->name, word) ? word : NULL;

	TRY(command_next_words(table, match->name, word, &words));
	vector_for_each(candidate, &words) {
		if (!chosen && (words.count == 1 || strcasecmp(*candidate, word) == 0))
			chosen = *candidate;
	}
	if (!chosen && words.count)
		return ambiguous(match->name, word, &words);

	*matched = chosen;
	if (chosen)
		append_word(match, chosen);
	return NULL;
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '-' || text[length] == '_')
		length++;
	return length;
}

static struct bkt_error *undefined(const struct command_match *match)
{
	const char *space = *match->name ? " " : "";

	return error_new(BKT_ERROR_INVALID, "Undefined %s%scommand: \"%.*s\".  Try \"help%s%s\".",
			 match->name, space, (int)MIN(strcspn(match->args, " \t"), MAX_LISTED),
			 match->args, space, match->name);
}

static bool has_subcommands(const struct command_table *table, const char *name)
{
	vector_for_each(command, &table->commands) {
		if (command_name_after(command->name, name))
			return true;
	}
	return false;
}

struct bkt_error *command_match(const struct command_table *table, const char *line,
				struct command_match *ret)
{
	*ret = (struct command_match){ .args = line };
	for (bool matched = true; matched;) {
		char word[MAX_WORD];

		ret->args += strspn(ret->args, " \t");

		size_t length = word_length(ret->args);
		if (length == 0 || length >= sizeof(word))
			break;
		snprintf(word, sizeof(word), "%.*s", (int)length, ret->args);
		TRY(match_word(table, word, ret, &matched));
		if (matched)
			ret->args += length;
	}

	ret->command = find_exact(table, ret->name);
	if (!ret->command && !has_subcommands(table, ret->name))
		return undefined(&(struct command_match){ .args = line });
	if (!*ret->args || (ret->command && ret->command->usage))
		return NULL;
	if (has_subcommands(table, ret->name))
		return undefined(ret);
	return error_new(BKT_ERROR_INVALID, "Invalid argument.");
}

#include "replay/image/readable/skip.h"

#include <ctype.h>
#include <fnmatch.h>

#include "replay/base/text.h"
#include "replay/image/common/names.h"
#include "replay/image/lookup.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"

enum {
	MAX_REGEX_ERROR = 128,
};

enum option {
	OPTION_FILE,
	OPTION_GLOB,
	OPTION_FUNCTION,
	OPTION_REGEX,
	OPTION_COUNT,
};

static const char *const option_names[OPTION_COUNT][2] = {
	[OPTION_FILE] = { "-fi", "-file" },
	[OPTION_GLOB] = { "-gfi", "-gfile" },
	[OPTION_FUNCTION] = { "-fu", "-function" },
	[OPTION_REGEX] = { "-rfu", "-rfunction" },
};

/* A function, real or inlined. Its FILE and PATH may be NULL. */
struct subject {
	const char *name;
	const char *short_name;
	struct source_line source;
};

static void skip_deinit(struct skip *skip)
{
	free(skip->file);
	free(skip->function);
	if (skip->function_regex)
		regfree(skip->function_regex);
	free(skip->function_regex);
}

void skip_list_deinit(struct skip_list *list)
{
	vector_for_each(skip, &list->entries)
		skip_deinit(skip);
	vector_deinit(&list->entries);
}

void skip_list_remove(struct skip_list *list, size_t index)
{
	skip_deinit(&list->entries.items[index]);
	vector_remove(&list->entries, index, 1);
}

/*
 * Cuts the next word out of *TEXT, or gives NULL. As in GDB, quotes keep spaces in a word, and a
 * backslash keeps the character after it.
 */
static char *take_word(char **text)
{
	char *next = *text + strspn(*text, " \t");
	char *word = next;
	char *end = word;
	char quote = '\0';

	if (!*next)
		return NULL;
	for (; *next && (quote || !isblank((unsigned char)*next)); next++) {
		if (*next == '\\' && next[1])
			*end++ = *++next;
		else if (*next == quote)
			quote = '\0';
		else if (!quote && (*next == '"' || *next == '\''))
			quote = *next;
		else
			*end++ = *next;
	}
	*text = *next ? next + 1 : next;
	*end = '\0';
	return word;
}

static struct bkt_error *read_options(char *text, const char *values[OPTION_COUNT])
{
	for (const char *word; (word = take_word(&text));) {
		size_t i = 0;

		while (i < OPTION_COUNT && strcmp(word, option_names[i][0]) != 0 &&
		       strcmp(word, option_names[i][1]) != 0)
			i++;
		if (i == OPTION_COUNT)
			return error_new(BKT_ERROR_INVALID, "Invalid %s: %s",
					 *word == '-' ? "skip option" : "argument", word);
		values[i] = take_word(&text);
		if (!values[i] || !*values[i])
			return error_new(BKT_ERROR_INVALID, "Missing value for %s option.", word);
	}
	if (values[OPTION_FILE] && values[OPTION_GLOB])
		return error_new(BKT_ERROR_INVALID, "Cannot specify both -file and -gfile.");
	if (values[OPTION_FUNCTION] && values[OPTION_REGEX])
		return error_new(BKT_ERROR_INVALID,
				 "Cannot specify both -function and -rfunction.");
	return NULL;
}

static struct bkt_error *compile_regex(struct skip *skip)
{
	AUTO_FREE regex_t *regex = malloc(sizeof(*regex));
	char message[MAX_REGEX_ERROR];

	if (!regex)
		return error_no_memory();

	int status = regcomp(regex, skip->function, REG_EXTENDED | REG_NOSUB);

	if (status == 0) {
		skip->function_regex = TAKE(regex);
		return NULL;
	}
	regerror(status, regex, message, sizeof(message));
	return error_new(BKT_ERROR_INVALID, "regexp: %s", message);
}

/* What follows WORD, if TEXT begins with it; without any quotes around it. */
static char *after_word(char *text, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(text, word, length) != 0 ||
	    (text[length] && !isblank((unsigned char)text[length])))
		return NULL;
	text = text_trim(text + length);
	return *text == '"' || *text == '\'' ? take_word(&text) : text;
}

static struct bkt_error *parse_skip(char *text, struct skip *ret)
{
	const char *values[OPTION_COUNT] = { 0 };

	if (strcmp(text, "system") == 0 || strcmp(text, "plt") == 0) {
		ret->kind = *text == 's' ? SKIP_SYSTEM : SKIP_PLT;
		return NULL;
	}
	if (*text == '-')
		TRY(read_options(text, values));
	else if (!(values[OPTION_FILE] = after_word(text, "file")))
		values[OPTION_FUNCTION] = after_word(text, "function") ?: text;

	const char *file = values[OPTION_FILE] ?: values[OPTION_GLOB];
	const char *function = values[OPTION_FUNCTION] ?: values[OPTION_REGEX];

	if ((file && !*file) || (function && !*function))
		return error_new(BKT_ERROR_INVALID, "No default %s now.",
				 file ? "file" : "function");
	ret->kind = SKIP_NAMED;
	ret->file_is_glob = values[OPTION_GLOB];
	if ((file && !(ret->file = strdup(file))) ||
	    (function && !(ret->function = strdup(function))))
		return error_no_memory();
	return values[OPTION_REGEX] ? compile_regex(ret) : NULL;
}

struct bkt_error *skip_list_add(struct skip_list *list, const char *text)
{
	AUTO_FREE char *copy = strdup(text);
	struct skip skip = { .number = list->last_number + 1, .enabled = true };

	if (!copy)
		return error_no_memory();

	struct bkt_error *error =
		parse_skip(text_trim(copy), &skip) ?: vector_push(&list->entries, skip);

	if (error)
		skip_deinit(&skip);
	else
		list->last_number++;
	return error;
}

bool skip_list_has(const struct skip_list *list, enum skip_kind kinds)
{
	for (size_t i = 0; list && i < list->entries.count; i++) {
		if (list->entries.items[i].enabled && (list->entries.items[i].kind & kinds))
			return true;
	}
	return false;
}

/* A file is named by its whole path, or by the last components of that. */
static bool matches_path(const struct skip *skip, const char *path)
{
	for (const char *rest = path; rest;) {
		if (skip->file_is_glob ? fnmatch(skip->file, rest, FNM_PATHNAME | FNM_NOESCAPE) == 0
				       : strcmp(skip->file, rest) == 0)
			return true;
		rest = strchr(rest, '/');
		rest = rest ? rest + 1 : NULL;
	}
	return false;
}

static bool matches_name(const struct skip *skip, const char *name)
{
	if (skip->function_regex)
		return regexec(skip->function_regex, name, 0, NULL, 0) == 0;
	return name_matches_whole(name, skip->function);
}

static bool matches(const struct skip *skip, const struct subject *subject)
{
	if (skip->file && !matches_path(skip, subject->source.file) &&
	    !matches_path(skip, subject->source.path))
		return false;
	return !skip->function || matches_name(skip, subject->name) ||
	       matches_name(skip, subject->short_name);
}

static bool is_named(const struct skip_list *list, const struct subject *subject)
{
	vector_for_each(skip, &list->entries) {
		if (skip->enabled && skip->kind == SKIP_NAMED && matches(skip, subject))
			return true;
	}
	return false;
}

bool skips_function(const struct skip_list *list, enum skip_kind kinds, struct image *image,
		    function_id id)
{
	if (skip_list_has(list, kinds & SKIP_SYSTEM) && image_is_system_function(image, id))
		return true;
	if (skip_list_has(list, kinds & SKIP_PLT) && image_is_linkage(image, id))
		return true;
	if (!skip_list_has(list, kinds & SKIP_NAMED))
		return false;

	struct subject subject = { image_function_name(image, id),
				   image_function_short_name(image, id) };

	if (!image_function_source(image, id, &subject.source))
		subject.source = (struct source_line){ 0 };
	return is_named(list, &subject);
}

bool skips_inlined_call(const struct skip_list *list, enum skip_kind kinds, struct image *image,
			mapping_id mapping, const struct inlined_call *call)
{
	if (skip_list_has(list, kinds & SKIP_SYSTEM) &&
	    image_is_system_inlined(image, mapping, call))
		return true;
	if (!skip_list_has(list, kinds & SKIP_NAMED))
		return false;

	struct subject subject = { call->name, image_inlined_short_name(image, mapping, call),
				   image_inlined_source(image, mapping, call) };

	return is_named(list, &subject);
}

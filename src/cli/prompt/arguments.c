#include "src/cli/prompt/arguments.h"

#include <ctype.h>

#include "replay/base/text.h"
#include "src/cli/base/number.h"

enum {
	MAX_NUMBER_TEXT = 64,
};

static const char no_evaluator[] =
	"Only numbers, $registers, symbols, + and - work here; \"backtrail gdb\" has expressions.";

const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

void next_word(const char **text, char *word, size_t size)
{
	size_t length = strcspn(*text, " \t");

	snprintf(word, size, "%.*s", (int)length, *text);
	*text = skip_spaces(*text + length);
}

struct bkt_error *parse_end(const char *text)
{
	return *text ? error_new(BKT_ERROR_INVALID, "Junk after argument: %s.", text) : NULL;
}

struct bkt_error *parse_count(const char *text, uint64_t *ret)
{
	*ret = 1;
	return *text ? number_parse(text, ret) : NULL;
}

struct bkt_error *parse_number_range(const char **text, uint64_t *first, uint64_t *last)
{
	char word[MAX_NUMBER_TEXT];

	next_word(text, word, sizeof(word));

	char *dash = *word ? strchr(word + 1, '-') : NULL;
	if (dash)
		*dash = '\0';
	TRY(number_parse(word, first));
	TRY(number_parse(dash ? dash + 1 : word, last));
	return *last < *first ? error_new(BKT_ERROR_INVALID, "inverted range") : NULL;
}

static struct bkt_error *list_choices(const char *problem, const char *text,
				      const char *const *choices)
{
	AUTO_VECTOR byte_vector list = { 0 };

	for (; *choices; choices++) {
		const char *separator = choices[1] ? ", " : ".";

		TRY(vector_append(&list, *choices, strlen(*choices)));
		TRY(vector_append(&list, separator, strlen(separator)));
	}
	if (!*text)
		return error_new(BKT_ERROR_INVALID,
				 "Requires an argument. Valid arguments are %.*s", (int)list.count,
				 list.items);
	return error_new(BKT_ERROR_INVALID, "%s \"%s\". Valid arguments are %.*s", problem, text,
			 (int)list.count, list.items);
}

struct bkt_error *parse_choice(const char *text, const char *const *choices, size_t *ret)
{
	size_t matches = 0;

	for (size_t i = 0; *text && choices[i]; i++) {
		if (strncasecmp(choices[i], text, strlen(text)) != 0)
			continue;
		*ret = i;
		matches++;
		if (strlen(choices[i]) == strlen(text))
			return NULL;
	}
	if (matches == 1)
		return NULL;
	return list_choices(matches ? "Ambiguous item" : "Undefined item:", text, choices);
}

static struct bkt_error *parse_modifier(const char **text, const char *allowed,
					struct modifiers *ret)
{
	char letter = *(*text)++;
	const char *known = islower((unsigned char)letter) ? strchr(allowed, letter) : NULL;

	if (letter == '/')
		return NULL;
	if (!known)
		return error_new(BKT_ERROR_INVALID, "Invalid modifier: %c.", letter);
	ret->letters |= (uint32_t)1 << (letter - 'a');
	if (known[1] != '#')
		return NULL;
	if (isdigit((unsigned char)**text))
		TRY(number_read(text, &ret->number));
	if (ret->number)
		return NULL;
	return error_new(BKT_ERROR_INVALID, "Modifier %c needs a number from 1 up, as in /%c3.",
			 letter, letter);
}

struct bkt_error *parse_modifiers(const char **text, const char *allowed, struct modifiers *ret)
{
	*ret = (struct modifiers){ 0 };
	while (**text == '/') {
		if (!*++*text)
			return error_new(BKT_ERROR_INVALID, "Missing modifier.");
		while (**text && !isspace((unsigned char)**text))
			TRY(parse_modifier(text, allowed, ret));
		*text = skip_spaces(*text);
	}
	return NULL;
}

bool find_register(const struct arch *arch, const char *name, unsigned *ret)
{
	*ret = strcasecmp(name, "pc") == 0 ? arch->pc_register : arch->sp_register;
	if (strcasecmp(name, "pc") == 0 || strcasecmp(name, "sp") == 0)
		return true;
	for (*ret = 0; *ret < arch->register_count; ++*ret) {
		if (strcasecmp(arch->register_names[*ret], name) == 0)
			return true;
	}
	return false;
}

static struct bkt_error *read_register(struct session *session, const char *name, uint64_t *ret)
{
	struct registers registers;
	unsigned index;

	if (!find_register(arch_of(session->target->trace->isa), name, &index))
		return error_new(BKT_ERROR_INVALID, "Invalid register `%s'", name);
	TRY(session_registers(session, &registers));
	if (!(registers.known >> index & 1))
		return error_new(BKT_ERROR_INVALID, "value is not available");
	*ret = registers.values[index];
	return NULL;
}

/* The symbol or register name at *TEXT, perhaps in single quotes; NULL if there is none. */
static struct bkt_error *read_name(const char **text, char **ret)
{
	const char *start = *text;
	const char *end = *start == '\'' ? strchr(start + 1, '\'') : NULL;

	*ret = NULL;
	if (end) {
		start++;
		*text = end + 1;
	} else {
		for (end = start; isalnum((unsigned char)*end) || (*end && strchr("_$.:@", *end));)
			end++;
		*text = end;
	}
	if (end == start)
		return NULL;
	*ret = strndup(start, end - start);
	return *ret ? NULL : error_no_memory();
}

const struct site *preferred_site(struct session *session, const site_vector *sites)
{
	vector_for_each(site, sites) {
		if (site->location.mapping ==
		    target_mapping_at(session->target, site->location.address))
			return site;
	}
	return sites->items;
}

struct code_location place_of_site(struct session *session, const struct site *site)
{
	struct code_location place = site->location;

	return (struct code_location){
		place.address, place.mapping ?: target_mapping_at(session->target, place.address)
	};
}

static struct bkt_error *search_or_fail(struct session *session,
					const struct location_spec *location,
					struct location_search *ret)
{
	TRY(location_search(session->target->trace->image, location, ret));
	return ret->sites.count ? NULL : location_not_found(location, ret);
}

static struct bkt_error *parse_term(struct session *session, const char **text, uint64_t *ret)
{
	CLEANUP(location_spec_deinit) struct location_spec symbol = { LOCATION_SYMBOL };
	CLEANUP(location_search_deinit) struct location_search search = { 0 };

	if (isdigit((unsigned char)**text))
		return number_read(text, ret);

	*text = skip_spaces(*text + (**text == '&'));
	TRY(read_name(text, &symbol.name));
	if (!symbol.name) {
		session->hint = no_evaluator;
		return error_new(BKT_ERROR_INVALID, "A syntax error in expression, near `%s'.",
				 *text);
	}
	if (*symbol.name == '$')
		return read_register(session, symbol.name + 1, ret);
	TRY(search_or_fail(session, &symbol, &search));
	*ret = preferred_site(session, &search.sites)->location.address;
	return NULL;
}

/* Adds to *RET the terms at *TEXT, each of which has its sign. */
static struct bkt_error *add_terms(struct session *session, const char **text, uint64_t *ret)
{
	for (;;) {
		uint64_t term = 0;

		*text = skip_spaces(*text);

		char sign = **text;
		if (sign != '+' && sign != '-')
			return NULL;
		*text = skip_spaces(*text + 1);
		TRY(parse_term(session, text, &term));
		*ret += sign == '+' ? term : -term;
	}
}

struct bkt_error *parse_address(struct session *session, const char **text, uint64_t *ret)
{
	*ret = 0;
	*text = skip_spaces(*text);
	if (**text != '-')
		TRY(parse_term(session, text, ret));
	return add_terms(session, text, ret);
}

/* A symbol is kept by name, because its address is not settled until its file is loaded. */
static struct bkt_error *parse_address_location(struct session *session, const char *text,
						struct location_spec *ret)
{
	text = skip_spaces(text);
	if (isalpha((unsigned char)*text) || *text == '_' || *text == '\'')
		TRY(read_name(&text, &ret->name));
	ret->kind = ret->name ? LOCATION_SYMBOL : LOCATION_ADDRESS;
	if (ret->name)
		TRY(add_terms(session, &text, &ret->address));
	else
		TRY(parse_address(session, &text, &ret->address));
	return parse_end(text);
}

/* The last colon that is not part of "::", nor of a name such as f[abi:cxx11](auto:1). */
static const char *find_file_colon(const char *text)
{
	const char *quote = *text && strchr("'\"", *text) ? strchr(text + 1, *text) : NULL;
	int depth = 0;

	if (quote && !quote[1])
		return NULL;
	for (size_t i = strlen(text); i-- > 1;) {
		depth += (text[i] == ')' || text[i] == ']') - (text[i] == '(' || text[i] == '[');
		if (depth <= 0 && text[i] == ':' && text[i - 1] != ':' && text[i + 1] != ':')
			return text + i;
	}
	return NULL;
}

static struct bkt_error *copy_unquoted(const char *start, const char *end, char **ret)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	if (end - start > 1 && strchr("'\"", *start) && end[-1] == *start) {
		start++;
		end--;
	}
	*ret = strndup(start, end - start);
	return *ret ? NULL : error_no_memory();
}

struct bkt_error *parse_path(const char *text, char **ret)
{
	const char *home = getenv("HOME");

	if (!*text)
		return error_new(BKT_ERROR_INVALID, "Argument required (file name).");
	if (!home || !text_starts_with(text, "~/"))
		return copy_unquoted(text, text + strlen(text), ret);
	*ret = text_format("%s%s", home, text + 1);
	return *ret ? NULL : error_no_memory();
}

static void take_line_of_frame(struct session *session)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	const struct stack_frame *frame;
	struct bkt_error *error = session_frame(session, &stack, &frame);
	struct source_text *text;

	if (!error && frame->line.file)
		error = source_cache_get(&session->sources, frame->line.file,
					 frame->line.path ?: frame->line.file, &text);
	if (!error && frame->line.file)
		session_set_current_line(session, &frame->line, frame->location.mapping);
	error_free(error);
}

struct bkt_error *need_current_file(struct session *session)
{
	static char main_name[] = "main";
	static const struct location_spec main_function = { LOCATION_FUNCTION, main_name };
	CLEANUP(location_search_deinit) struct location_search search = { 0 };
	struct image *image = session->target->trace->image;
	struct source_line line;

	if (!session->listing.file && target_thread_count(session->target))
		take_line_of_frame(session);
	if (!session->listing.file)
		TRY(location_search(image, &main_function, &search));
	vector_for_each(site, &search.sites) {
		if (image_line_at(image, site->location.mapping, site->location.address, &line))
			session_set_current_line(session, &line, site->location.mapping);
	}
	if (session->listing.file)
		return NULL;
	return error_new(BKT_ERROR_INVALID,
			 "No line number information is available: build the program with -g.");
}

static struct bkt_error *parse_line_location(const char *text, struct location_spec *ret)
{
	uint64_t line;

	TRY(number_parse(text, &line));
	if (line == 0 || line > INT32_MAX)
		return error_new(BKT_ERROR_INVALID, "Line number %s out of range.", text);
	ret->kind = LOCATION_LINE;
	ret->line = line;
	return NULL;
}

static struct bkt_error *parse_name_or_line(const char *text, struct location_spec *ret)
{
	const char *colon = find_file_colon(text);

	if (colon) {
		TRY(copy_unquoted(text, colon, &ret->file));
		text = skip_spaces(colon + 1);
	}
	if (isdigit((unsigned char)*text) || *text == '-' || *text == '+' || !*text)
		return parse_line_location(text, ret);
	return copy_unquoted(text, text + strlen(text), &ret->name);
}

struct bkt_error *parse_location(struct session *session, const char *text,
				 struct location_spec *ret)
{
	*ret = (struct location_spec){ LOCATION_FUNCTION };
	if (!*text && !target_thread_count(session->target))
		return error_new(BKT_ERROR_INVALID, "No default breakpoint location now selected.");
	if (!*text || *text == '*')
		return parse_address_location(session, *text ? text + 1 : "$pc", ret);
	TRY(parse_name_or_line(text, ret));
	if (ret->kind != LOCATION_LINE || ret->file)
		return NULL;

	TRY(need_current_file(session));
	ret->file = strdup(session->listing.file);
	return ret->file ? NULL : error_no_memory();
}

struct bkt_error *parse_plain_location(const char *text, struct location_spec *ret)
{
	*ret = (struct location_spec){ LOCATION_FUNCTION };
	if (*text && *text != '*')
		TRY(parse_name_or_line(text, ret));
	if (!ret->name && !ret->file)
		return error_new(BKT_ERROR_INVALID, "give FUNCTION, FILE:FUNCTION or FILE:LINE");
	return NULL;
}

struct bkt_error *find_location(struct session *session, const char *text,
				struct location_search *ret)
{
	CLEANUP(location_spec_deinit) struct location_spec location = { 0 };

	TRY(parse_location(session, text, &location));
	return search_or_fail(session, &location, ret);
}

/* The line that opens a function is its prologue, which the search has skipped. */
static struct bkt_error *undo_prologue_skip(struct image *image, struct site *site)
{
	mapping_id mapping = site->location.mapping;
	struct source_line opening;
	function_id function;
	uint64_t limit;

	TRY(image_function_at(image, mapping, site->location.address, &function, &limit));

	uint64_t start = image_function(image, function).start;
	if (start && image_skip_prologue(image, mapping, start) == site->location.address &&
	    image_line_at(image, mapping, start, &opening) && opening.line == site->line)
		site->location.address = start;
	return NULL;
}

struct bkt_error *find_code_start(struct session *session, const struct location_spec *location,
				  struct location_search *ret)
{
	TRY(search_or_fail(session, location, ret));
	vector_for_each(site, &ret->sites) {
		if (location->kind == LOCATION_LINE)
			TRY(undo_prologue_skip(session->target->trace->image, site));
		else if (location->kind == LOCATION_FUNCTION && site->entry)
			site->location.address = site->entry;
	}
	return NULL;
}

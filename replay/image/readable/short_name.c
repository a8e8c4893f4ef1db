#include "replay/image/readable/short_name.h"

#include <ctype.h>
#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/image/image_private.h"
#include "replay/image/lookup.h"

enum {
	RUST_HASH_DIGITS = 16,
};

static const char operator_word[] = "operator";
static const char call_operator[] = "::operator()";

/* No step writes more than it reads, so TEXT has room for the whole name. */
struct shortener {
	const char *name;
	const char *next;
	char *text;
	size_t length;
	size_t start;        /* Past words like "virtual thunk to ". */
	size_t closure_kind; /* Where the "#1}" of the last closure was written, or 0. */
	size_t closure_end;
};

static bool is_identifier(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

static void copy(struct shortener *shortener, size_t length)
{
	memcpy(shortener->text + shortener->length, shortener->next, length);
	shortener->length += length;
	shortener->next += length;
}

static bool skip(struct shortener *shortener, const char *text)
{
	if (!text_starts_with(shortener->next, text))
		return false;
	shortener->next += strlen(text);
	return true;
}

static bool has_written(const struct shortener *shortener, const char *text)
{
	size_t length = strlen(text);

	return shortener->length >= length &&
	       memcmp(shortener->text + shortener->length - length, text, length) == 0;
}

/* The length of the operator's name at TEXT, within NAME, or 0. Its signs are no brackets. */
static size_t operator_length(const char *name, const char *text)
{
	static const char *const signs[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*",    "<<",       ">>",
		"<=", ">=", "->",  "<",   ">",   " new[]", " delete[]"
	};
	size_t length = strlen(operator_word);

	if (!text_starts_with(text, operator_word) || (text > name && is_identifier(text[-1])) ||
	    is_identifier(text[length]))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
		if (text_starts_with(text + length, signs[i]))
			return length + strlen(signs[i]);
	}
	/* The words of "operator unsigned long" are no return type. */
	return length + strcspn(text + length, "<([");
}

/* What follows the token at TEXT; if that is an opening bracket, what follows its match. */
static const char *past_token(const char *name, const char *text)
{
	size_t depth = 0;
	size_t parentheses = 0; /* Within these, < and > may be comparisons. */

	do {
		size_t length = text_starts_with(text, "->") ? 2 : operator_length(name, text);

		if (length) {
			text += length;
			continue;
		}
		if (*text == '(')
			parentheses++;
		else if (*text == ')' && parentheses)
			parentheses--;
		else if (!parentheses && strchr("<[{", *text))
			depth++;
		else if (!parentheses && depth && strchr(">]}", *text))
			depth--;
		text++;
	} while ((depth || parentheses) && *text);
	return text;
}

static void skip_token(struct shortener *shortener)
{
	shortener->next = past_token(shortener->name, shortener->next);
}

static void skip_parameters(struct shortener *shortener)
{
	skip_token(shortener);
	while (skip(shortener, " const") || skip(shortener, " volatile") ||
	       skip(shortener, " &&") || skip(shortener, " &"))
		continue;
}

/* "{lambda(int)#1}" becomes "{lambda#1}", and Rust's "{{closure}}" becomes "{closure}". */
static void copy_braces(struct shortener *shortener)
{
	const char *end = past_token(shortener->name, shortener->next);
	bool is_doubled = shortener->next[1] == '{';

	shortener->next += is_doubled;
	if (text_starts_with(shortener->next, "{lambda") ||
	    text_starts_with(shortener->next, "{closure")) {
		copy(shortener, strcspn(shortener->next, "(<#:}"));
		shortener->closure_kind = shortener->length;
		while (shortener->next < end && strchr("(<", *shortener->next))
			skip_token(shortener);
	}
	if (shortener->next < end - is_doubled)
		copy(shortener, (size_t)(end - is_doubled - shortener->next));
	shortener->next = MAX(shortener->next, end);
	if (shortener->closure_kind > shortener->closure_end)
		shortener->closure_end = shortener->length;
}

/* Rust's "<Type as Trait>::f" goes by its type, or by its trait if the type has no name. */
static void enter_qualified_path(struct shortener *shortener)
{
	const char *type = shortener->next + 1;
	const char *rest = type;

	while (*rest && *rest != '>' && !text_starts_with(rest, " as "))
		rest = past_token(shortener->name, rest);
	shortener->next = type;
	if (is_identifier(*type) || *type == '<')
		return;
	if (*rest == ' ')
		shortener->next = rest + strlen(" as ");
	else
		copy(shortener, (size_t)(rest - type));
}

static bool skip_rust_hash(struct shortener *shortener)
{
	if (!text_starts_with(shortener->next, "::h"))
		return false;

	const char *digits = shortener->next + strlen("::h");

	if (strspn(digits, "0123456789abcdef") != RUST_HASH_DIGITS ||
	    is_identifier(digits[RUST_HASH_DIGITS]))
		return false;
	shortener->next = digits + RUST_HASH_DIGITS;
	return true;
}

static bool skip_noise(struct shortener *shortener)
{
	if (skip(shortener, "(anonymous namespace)::") || skip_rust_hash(shortener))
		return true;
	if (has_written(shortener, "std::") &&
	    (skip(shortener, "__cxx11::") || skip(shortener, "__1::")))
		return true;
	if (shortener->closure_end == shortener->length && shortener->length &&
	    text_starts_with(shortener->next, call_operator)) {
		shortener->next += strlen(call_operator);
		return true;
	}
	if (skip(shortener, " as ")) {
		while (*shortener->next && *shortener->next != '>')
			skip_token(shortener);
		return true;
	}
	if (text_starts_with(shortener->next, "::<") || text_starts_with(shortener->next, " <") ||
	    text_starts_with(shortener->next, " [")) {
		shortener->next += strspn(shortener->next, ": ");
		skip_token(shortener);
		return true;
	}
	return skip(shortener, ">");
}

/* What stands before a space is a return type, unless it is the demangler's own words. */
static void pass_space(struct shortener *shortener)
{
	if (has_written(shortener, "thunk") || has_written(shortener, "virtual") ||
	    has_written(shortener, " to")) {
		copy(shortener, 1);
		shortener->start = shortener->length;
		return;
	}
	shortener->next++;
	shortener->length = shortener->start;
	shortener->closure_kind = shortener->closure_end = 0;
}

static void shorten_scoped(struct shortener *shortener)
{
	while (*shortener->next) {
		char next = *shortener->next;
		size_t length = operator_length(shortener->name, shortener->next);

		if (length)
			copy(shortener, length);
		else if (skip_noise(shortener))
			continue;
		else if (next == '<' && shortener->length == 0)
			enter_qualified_path(shortener);
		else if (next == '<' || next == '[')
			skip_token(shortener);
		else if (next == '(')
			skip_parameters(shortener);
		else if (next == '{')
			copy_braces(shortener);
		else if (next == ' ')
			pass_space(shortener);
		else
			copy(shortener, 1);
	}
}

/* Go has its type arguments in square brackets, and its receivers in round ones. */
static void shorten_go(struct shortener *shortener)
{
	while (*shortener->next) {
		if (*shortener->next == '[' && shortener->length &&
		    is_identifier(shortener->next[-1]))
			skip_token(shortener);
		else
			copy(shortener, 1);
	}
}

/* Clang calls some lambdas "$_0". Returns where that begins in TEXT, which ends with it. */
static char *find_numbered_lambda(char *text)
{
	char *sign = strrchr(text, '$');

	if (!sign || sign[1] != '_' || !isdigit((unsigned char)sign[2]))
		return NULL;

	const char *rest = sign + 2 + strspn(sign + 2, "0123456789");

	return strcmp(rest, call_operator) == 0 ? sign : NULL;
}

/* If the name is that of a closure's body, gives it its place. */
static char *place_closure(struct shortener *shortener, const char *file, uint32_t line)
{
	char *text = shortener->text;
	char *numbered = find_numbered_lambda(text);
	bool is_body = shortener->closure_end == shortener->length;

	if (!file || !line || (!is_body && !numbered))
		return strdup(text);
	*(numbered ?: text + shortener->closure_kind) = '\0';
	return text_format("%s%s at %s:%u}", text, numbered ? "{lambda" : "", text_base_name(file),
			   line);
}

char *name_shorten(const char *name, const char *file, uint32_t line)
{
	AUTO_FREE char *text = calloc(strlen(name) + 1, 1);
	struct shortener shortener = { .name = name, .next = name, .text = text };

	if (!text)
		return NULL;
	if (name[strcspn(name, ".(<[ ")] == '.' && !strstr(name, "::"))
		shorten_go(&shortener);
	else
		shorten_scoped(&shortener);
	text[shortener.length] = '\0';
	return *text ? place_closure(&shortener, file, line) : strdup(name);
}

const char *image_module_offset(struct image *image, mapping_id mapping, uint64_t address)
{
	struct mapping place = image_mapping(image, mapping);

	if (!place.module || module_kind(place.module) == MODULE_GENERATED)
		return NULL;
	return names_take(&image->context.names,
			  text_format("%s+0x%" PRIx64, text_base_name(module_path(place.module)),
				      address - place.bias));
}

static const char *find_short_name(struct image *image, function_id id)
{
	struct function function = image_function(image, id);
	const struct module *module = image_mapping(image, function.mapping).module;
	const char *name = image_named_function(image, id)->name;
	struct source_line source = { 0 };

	/* A compiler at run time names its code as it likes. */
	if (!module || module_kind(module) == MODULE_GENERATED)
		return NULL;
	if (!name && function.end)
		return image_module_offset(image, function.mapping, function.start);
	if (!name)
		return names_take(&image->context.names,
				  text_format("?? in %s", text_base_name(module_path(module))));
	if (strpbrk(name, "{$") && image_function_source(image, id, &source) && !source.line)
		image_line_at(image, function.mapping, function.start, &source);
	return names_take(&image->context.names, name_shorten(name, source.file, source.line));
}

const char *image_function_short_name(struct image *image, function_id id)
{
	if (id >= image->functions.count)
		id = 0;
	if (!image->functions.items[id].short_name) {
		const char *name = find_short_name(image, id) ?: image_function_name(image, id);

		image->functions.items[id].short_name = name;
	}
	return image->functions.items[id].short_name;
}

const char *image_callee_short_name(struct image *image, function_id id)
{
	const char *name = image_function_short_name(image, id);
	const char *suffix = strstr(name, "@plt");

	return suffix ? names_take(&image->context.names, strndup(name, suffix - name)) ?: name
		      : name;
}

const char *image_symbol_short_name(struct image *image, mapping_id mapping,
				    const struct symbol *symbol)
{
	const struct module *module = image_mapping(image, mapping).module;
	struct source_line source;

	if (!module || module_kind(module) == MODULE_GENERATED || symbol->kind == SYMBOL_DATA)
		return symbol->name;
	if (!strpbrk(symbol->name, "{$") ||
	    !image_line_at(image, mapping, symbol->address, &source))
		source = (struct source_line){ 0 };
	return names_take(&image->context.names,
			  name_shorten(symbol->name, source.file, source.line))
		       ?: symbol->name;
}

const char *image_inlined_short_name(struct image *image, mapping_id mapping,
				     const struct inlined_call *call)
{
	/* GCC names the copy of a local lambda by nothing more, and gives it no place. */
	bool is_lambda = !call->path && text_starts_with(call->name, "operator()");
	const char *name = is_lambda ? "{lambda}" : call->name;
	struct source_line source = { 0 };

	if (strpbrk(name, "{$"))
		source = image_inlined_source(image, mapping, call);
	return names_take(&image->context.names, name_shorten(name, source.file, source.line))
		       ?: call->name;
}

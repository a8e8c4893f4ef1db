#include "replay/image/common/names.h"

#include <ctype.h>
#include <string.h>

/* Without this, libiberty.h declares a basename() that clashes with glibc's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef ARRAY_SIZE

#include "replay/base/text.h"
#include "replay/base/util.h"

void names_deinit(struct names *names)
{
	hash_map_for_each(entry, &names->strings)
		free((char *)(uintptr_t)entry->value);
	hash_map_deinit(&names->strings);
}

const char *names_add(struct names *names, const char *text)
{
	if (!text)
		return NULL;

	uint64_t key = hash_bytes(text, strlen(text), 0);

	for (uint64_t found; (found = hash_map_get(&names->strings, key)); key++) {
		if (strcmp((const char *)(uintptr_t)found, text) == 0)
			return (const char *)(uintptr_t)found;
	}

	char *copy = strdup(text);

	if (!copy)
		return NULL;

	struct bkt_error *error = hash_map_put(&names->strings, key, (uintptr_t)copy);

	if (error) {
		error_free(error);
		free(copy);
		return NULL;
	}
	names->size += strlen(copy) + 1;
	return copy;
}

const char *names_take(struct names *names, char *text)
{
	const char *copy = names_add(names, text);

	free(text);
	return copy;
}

bool name_is_mangled(const char *symbol)
{
	return text_starts_with(symbol, "_Z") || text_starts_with(symbol, "_R");
}

const char *names_demangle(struct names *names, const char *symbol, enum name_style style)
{
	static const int options[] = {
		[NAME_FULL] = DMGL_AUTO | DMGL_ANSI | DMGL_PARAMS,
		[NAME_SIGNATURE] = DMGL_AUTO | DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP,
		[NAME_BARE] = DMGL_AUTO | DMGL_ANSI,
	};

	if (!name_is_mangled(symbol))
		return symbol;

	/* The demangler knows neither "@plt" nor a version. */
	size_t length = strcspn(symbol, "@");
	AUTO_FREE char *mangled = strndup(symbol, length);
	AUTO_FREE char *plain = mangled ? cplus_demangle(mangled, options[style]) : NULL;

	if (!plain)
		return symbol;

	char *clone = style == NAME_FULL ? NULL : strstr(plain, " [clone .");

	if (clone)
		*clone = '\0';
	return names_take(names, text_format("%s%s", plain, symbol + length)) ?: symbol;
}

static bool is_identifier(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* What follows the bracket that matches the one at TEXT. */
static const char *skip_brackets(const char *text, char open, char close)
{
	size_t depth = 0;

	do {
		if (*text == open)
			depth++;
		else if (*text == close)
			depth--;
		text++;
	} while (depth && *text);
	return text;
}

static bool matches_from(const char *name, const char *wanted)
{
	const char *start = name;

	for (;;) {
		wanted += strspn(wanted, " ");
		if (*name && *name == *wanted) {
			name++;
			wanted++;
		} else if (*name == ' ' && *wanted) {
			name++;
		} else if (text_starts_with(name, "[abi:") ||
			   text_starts_with(name, "[go.shape.")) {
			name = skip_brackets(name, '[', ']');
		} else if (*name == '<' && name > start && is_identifier(name[-1]) &&
			   !text_starts_with(start, "operator")) {
			name = skip_brackets(name, '<', '>');
		} else {
			break;
		}
	}
	if (*wanted)
		return false;
	if (*name == '(')
		name = skip_brackets(name, '(', ')');
	/* A space comes before qualifiers, and also after a return type. */
	if (*name == ' ')
		return name > start && name[-1] == ')' && !strstr(name, "::");
	return !*name || *name == '@';
}

bool name_matches_whole(const char *name, const char *wanted)
{
	return matches_from(name, text_starts_with(wanted, "::") ? wanted + strlen("::") : wanted);
}

static bool matches_any_scope(const char *name, const char *wanted)
{
	if (matches_from(name, wanted))
		return true;

	for (const char *rest = name; *rest;) {
		if (*rest == '<') {
			rest = skip_brackets(rest, '<', '>');
		} else if (*rest == '(') {
			rest = skip_brackets(rest, '(', ')');
		} else if (text_starts_with(rest, "::")) {
			rest += strlen("::");
			if (matches_from(rest, wanted))
				return true;
		} else {
			rest++;
		}
	}
	return false;
}

/* Rust's "<Type as Trait>::method" and "<Type>::method" are known as "Type::method". */
static bool matches_as_method(const char *name, const char *wanted)
{
	if (name[0] != '<' || !is_identifier(name[1]))
		return false;

	const char *type = name + 1;
	AUTO_FREE char *method = text_format("%.*s%s", (int)strcspn(type, "<> "), type,
					     skip_brackets(name, '<', '>'));

	return method && matches_any_scope(method, wanted);
}

/* Go's "go/ast.Walk" is known as "ast.Walk". */
static bool matches_without_directories(const char *name, const char *wanted)
{
	const char *slash = memrchr(name, '/', strcspn(name, "([<:"));

	return slash && strchr(slash, '.') && matches_from(slash + 1, wanted);
}

bool name_matches(const char *name, const char *wanted)
{
	if (text_starts_with(wanted, "::"))
		return name_matches_whole(name, wanted);
	return matches_any_scope(name, wanted) || matches_as_method(name, wanted) ||
	       matches_without_directories(name, wanted);
}

const char *name_stem(const char *wanted, size_t *length)
{
	const char *end = wanted;
	const char *start = wanted;

	for (const char *rest = wanted; *rest && *rest != '(' && *rest != '[' && *rest != '@';) {
		if (*rest == '<') {
			rest = skip_brackets(rest, '<', '>');
		} else if (is_identifier(*rest)) {
			start = rest;
			while (is_identifier(*rest))
				rest++;
			end = rest;
		} else {
			rest++;
		}
	}
	/* Operators are mangled to codes. */
	*length = strstr(wanted, "operator") ? 0 : (size_t)(end - start);
	return start;
}

#include "replay/base/text.h"

#include <stdarg.h>
#include <string.h>

#include "replay/base/util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WHITE_SPACE " \t\r\n\v\f"

struct character {
	uint32_t code;
	size_t size;
	bool valid;
};

static struct character decode_utf8(const uint8_t *bytes, size_t size)
{
	static const uint32_t lowest_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const struct character invalid = { .code = bytes[0], .size = 1 };

	if (bytes[0] < 0x80)
		return (struct character){ .code = bytes[0], .size = 1, .valid = true };
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return invalid;

	size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0x7fU >> length);

	if (length > size)
		return invalid;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return invalid;
		code = code << 6 | (bytes[i] & 0x3f);
	}

	bool is_surrogate = code >= 0xd800 && code <= 0xdfff;

	if (code < lowest_code[length] || code > 0x10ffff || is_surrogate)
		return invalid;
	return (struct character){ .code = code, .size = length, .valid = true };
}

static bool is_printable(struct character character)
{
	uint32_t code = character.code;
	bool is_control = code < ' ' || (code >= 0x7f && code <= 0x9f);
	bool changes_layout =
		(code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool is_non_character = code == 0xfffe || code == 0xffff;

	return character.valid && !is_control && !changes_layout && !is_non_character;
}

/* How SYNTAX spells a character that has a meaning there, or NULL. */
static const char *quoted_form(enum text_syntax syntax, uint32_t code)
{
	static const char *const json[0x80] = { ['"'] = "\\\"", ['\\'] = "\\\\" };
	static const char *const xml[0x80] = {
		['"'] = "&quot;", ['\''] = "&apos;", ['&'] = "&amp;",
		['<'] = "&lt;",   ['>'] = "&gt;",
	};

	if (syntax == TEXT_TERMINAL || code >= ARRAY_SIZE(json))
		return NULL;
	return syntax == TEXT_JSON ? json[code] : xml[code];
}

static void write_unprintable(FILE *stream, enum text_syntax syntax, struct character character,
			      const uint8_t *bytes)
{
	if (syntax == TEXT_JSON) {
		fprintf(stream, "\\u%04x", character.valid ? character.code : 0xfffd);
		return;
	}
	for (size_t i = 0; i < character.size; i++)
		fprintf(stream, "\\%03o", bytes[i]);
}

void text_write_bytes(FILE *stream, enum text_syntax syntax, const char *text, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t written = 0;

	for (size_t at = 0; at < size;) {
		struct character character = decode_utf8(bytes + at, size - at);
		const char *quoted = quoted_form(syntax, character.code);

		if (quoted || !is_printable(character)) {
			fwrite(bytes + written, 1, at - written, stream);
			if (quoted)
				fputs(quoted, stream);
			else
				write_unprintable(stream, syntax, character, bytes + at);
			written = at + character.size;
		}
		at += character.size;
	}
	fwrite(bytes + written, 1, size - written, stream);
}

void text_write(FILE *stream, enum text_syntax syntax, const char *text)
{
	text_write_bytes(stream, syntax, text, strlen(text));
}

char *text_escape(enum text_syntax syntax, const char *text)
{
	char *escaped = NULL;
	size_t size;
	FILE *stream = open_memstream(&escaped, &size);

	if (!stream)
		return NULL;
	text_write(stream, syntax, text);

	bool failed = ferror(stream);

	if (fclose(stream) != 0 || failed) {
		free(escaped);
		return NULL;
	}
	return escaped;
}

char *text_trim(char *line)
{
	if (text_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	line += strspn(line, WHITE_SPACE);

	size_t length = strlen(line);

	while (length > 0 && strchr(WHITE_SPACE, line[length - 1]))
		length--;
	line[length] = '\0';
	return line;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t text_length = strlen(text);
	size_t suffix_length = strlen(suffix);

	return text_length >= suffix_length &&
	       strcmp(text + text_length - suffix_length, suffix) == 0;
}

const char *text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *text_vformat(const char *format, va_list arguments)
{
	char *text;

	return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

char *text_format(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = text_vformat(format, arguments);
	va_end(arguments);
	return text;
}

#include "replay/format/snapshot/snapshot_ini.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <ini.h>
#include <strings.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/base/utf16.h"

#define MAX_INI_SIZE (256 * KIB)

struct parser {
	struct ini_file *file;
	char *rest;
	unsigned line;
	const char *long_value; /* Of this line, if it does not fit the buffer of inih. */
	struct bkt_error *error;
};

/* DIRECTORY/NAME, or else the entry that differs from it only in case. NULL without memory. */
static char *join_ignoring_case(const char *directory, const char *name)
{
	char *path =
		text_format("%s%s%s", directory, text_ends_with(directory, "/") ? "" : "/", name);
	if (!path || access(path, F_OK) == 0)
		return path;

	DIR *listing = opendir(directory);
	if (!listing)
		return path;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (strcasecmp(entry->d_name, name) == 0)
			memcpy(path + strlen(path) - strlen(name), entry->d_name, strlen(name));
	}
	closedir(listing);
	return path;
}

struct bkt_error *snapshot_find_file(const char *directory, const char *name, char **ret)
{
	AUTO_FREE char *parts = strdup(name);
	AUTO_FREE char *path = strdup(directory);
	bool escapes = name[0] == '/';

	for (char *rest = parts; rest && path && !escapes;) {
		const char *part = strsep(&rest, "/\\");
		char *longer = join_ignoring_case(path, part);

		free(path);
		path = longer;
		escapes = strcmp(part, "..") == 0;
	}
	if (!parts || !path)
		return error_no_memory();
	if (escapes)
		return error_new(BKT_ERROR_NOT_FOUND,
				 "%s lies outside the snapshot %s: copy or link it there", name,
				 directory);
	if (access(path, F_OK) != 0)
		return error_new(BKT_ERROR_NOT_FOUND, "%s: %s", path, strerror(errno));
	*ret = TAKE(path);
	return NULL;
}

static struct bkt_error *syntax_error(const struct ini_file *file, unsigned line)
{
	return error_new(BKT_ERROR_BAD_DATA, "%s:%u: expected [section] or key=value", file->path,
			 line);
}

/* inih reports no empty sections, and cuts long names short. */
static struct bkt_error *begin_section(struct parser *parser, char *line)
{
	struct ini_section section = { .path = parser->file->path, .line = parser->line };
	char *end = strchr(line, ']');

	if (!end)
		return syntax_error(parser->file, parser->line);
	*end = '\0';
	TRY(vector_reserve(&parser->file->sections, parser->file->sections.count + 1));
	section.name = strdup(text_trim(line + 1));
	if (!section.name)
		return error_no_memory();
	return vector_push(&parser->file->sections, section);
}

/* inih would end the key at the colon of "PC(size:64)=0". */
static void drop_key_suffix(char *line)
{
	char *suffix = line + strcspn(line, "(=");
	const char *equals = strchr(suffix, '=');

	if (equals)
		memmove(suffix, equals, strlen(equals) + 1);
}

/* inih allows no # for a comment after a value, and sees only the start of a long line. */
static char *drop_comment(char *line)
{
	for (char *mark = line; (mark = strpbrk(mark, "#;")); mark++) {
		if (mark > line && isblank((unsigned char)mark[-1])) {
			*mark = '\0';
			break;
		}
	}
	return line;
}

/* Gives inih the next line, without the indentation that it would take for a continued value. */
static char *read_line(char *buffer, int size, void *context)
{
	struct parser *parser = context;

	if (!parser->rest || parser->error)
		return NULL;

	bool is_crlf = text_starts_with(parser->rest + strcspn(parser->rest, "\r\n"), "\r\n");
	char *line = text_trim(drop_comment(strsep(&parser->rest, "\r\n")));
	parser->rest = is_crlf ? parser->rest + 1 : parser->rest;
	parser->line++;
	parser->long_value = NULL;

	if (line[0] == '[') {
		parser->error = begin_section(parser, line);
		line[0] = '\0';
	}
	drop_key_suffix(line);
	if (snprintf(buffer, (size_t)size, "%s", line) >= size && strchr(line, '='))
		parser->long_value = text_trim(strchr(line, '=') + 1);
	return buffer;
}

static char *copy_unquoted(const char *value)
{
	size_t length = strlen(value);

	if (length >= 2 && value[0] == '"' && value[length - 1] == '"')
		return strndup(value + 1, length - 2);
	return strdup(value);
}

static struct bkt_error *add_entry(struct parser *parser, const char *key, const char *value)
{
	if (!parser->file->sections.count)
		return error_new(BKT_ERROR_BAD_DATA, "%s:%u: %s comes before any [section]",
				 parser->file->path, parser->line, key);

	struct ini_section *section = vector_last(&parser->file->sections);
	TRY(vector_push(&section->entries, (struct ini_entry){ .line = parser->line }));

	struct ini_entry *entry = vector_last(&section->entries);
	entry->key = strdup(key);
	entry->value = copy_unquoted(parser->long_value ? parser->long_value : value);
	return entry->key && entry->value ? NULL : error_no_memory();
}

static int on_entry(void *context, const char *section, const char *key, const char *value)
{
	struct parser *parser = context;

	parser->error = add_entry(parser, key, value);
	return !parser->error;
}

struct bkt_error *ini_file_read(struct ini_file *file, const char *directory, const char *name)
{
	AUTO_FREE char *text = NULL;
	size_t size;

	TRY(snapshot_find_file(directory, name, &file->path));
	TRY(file_read_all(file->path, MAX_INI_SIZE, &size, &text));
	TRY(utf16_convert(file->path, &text, &size));
	if (strlen(text) != size)
		return error_new(BKT_ERROR_BAD_DATA, "%s is not text: byte %zu is zero", file->path,
				 strlen(text));

	struct parser parser = { .file = file, .rest = text };
	int bad_line = ini_parse_stream(read_line, &parser, on_entry, &parser);
	TRY(parser.error);
	if (bad_line < 0)
		return error_no_memory();
	return bad_line ? syntax_error(file, (unsigned)bad_line) : NULL;
}

void ini_file_deinit(struct ini_file *file)
{
	vector_for_each(section, &file->sections) {
		vector_for_each(entry, &section->entries) {
			free(entry->key);
			free(entry->value);
		}
		vector_deinit(&section->entries);
		free(section->name);
	}
	vector_deinit(&file->sections);
	free(TAKE(file->path));
}

const struct ini_section *ini_find_section(const struct ini_file *file, const char *name)
{
	vector_for_each(section, &file->sections) {
		if (strcasecmp(section->name, name) == 0)
			return section;
	}
	return NULL;
}

const struct ini_entry *ini_find(const struct ini_section *section, const char *key)
{
	if (!section)
		return NULL;
	vector_for_each(entry, &section->entries) {
		if (strcasecmp(entry->key, key) == 0)
			return entry;
	}
	return NULL;
}

struct bkt_error *ini_need_section(const struct ini_file *file, const char *name,
				   const struct ini_section **ret)
{
	*ret = ini_find_section(file, name);
	if (!*ret)
		return error_new(BKT_ERROR_BAD_DATA, "%s has no [%s] section", file->path, name);
	return NULL;
}

struct bkt_error *ini_need_text(const struct ini_section *section, const char *key,
				const char **ret)
{
	const struct ini_entry *entry = ini_find(section, key);

	if (!entry || !entry->value[0])
		return error_new(BKT_ERROR_BAD_DATA, "%s:%u: [%s] gives no %s", section->path,
				 section->line, section->name, key);
	*ret = entry->value;
	return NULL;
}

struct bkt_error *ini_need_number(const struct ini_section *section, const char *key, uint64_t *ret)
{
	const char *text;
	char *end;

	TRY(ini_need_text(section, key, &text));

	/* Digits after a zero may be hex without its prefix, octal or decimal. */
	bool is_hex = strncasecmp(text, "0x", 2) == 0;
	errno = 0;
	*ret = strtoull(text, &end, is_hex ? 16 : 10);
	bool is_ambiguous = !is_hex && text[0] == '0' && *ret >= 8;
	if (!isdigit((unsigned char)text[0]) || errno || is_ambiguous || *end)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s:%u: %s=%s is not a decimal number, or hex with 0x",
				 section->path, ini_find(section, key)->line, key, text);
	return NULL;
}

struct bkt_error *ini_optional_number(const struct ini_section *section, const char *key,
				      uint64_t *value)
{
	return ini_find(section, key) ? ini_need_number(section, key, value) : NULL;
}

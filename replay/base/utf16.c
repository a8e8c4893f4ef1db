#include "replay/base/utf16.h"

#include <errno.h>
#include <iconv.h>

#include "replay/base/text.h"
#include "replay/base/util.h"
#include "replay/base/vector.h"

#define LITTLE_ENDIAN_MARK "\xff\xfe"
#define BIG_ENDIAN_MARK "\xfe\xff"

enum {
	MAX_STREAM_MIB = 16,
};

struct bkt_error *utf16_convert(const char *path, char **text, size_t *size)
{
	if (!text_starts_with(*text, LITTLE_ENDIAN_MARK) &&
	    !text_starts_with(*text, BIG_ENDIAN_MARK))
		return NULL;

	size_t room = 2 * *size;
	AUTO_FREE char *converted = calloc(1, room + 1);
	if (!converted)
		return error_no_memory();

	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return error_system(errno, "%s: cannot convert from UTF-16", path);

	char *from = *text;
	char *to = converted;
	size_t result = iconv(converter, &from, size, &to, &room);
	iconv_close(converter);
	if (result == (size_t)-1)
		return error_new(BKT_ERROR_BAD_DATA, "%s is not valid UTF-16", path);
	free(*text);
	*size = (size_t)(to - converted);
	*text = TAKE(converted);
	return NULL;
}

/* Leaves TEXT ended by a NUL. */
static struct bkt_error *read_rest(FILE *file, const char *path, byte_vector *text)
{
	for (int byte; (byte = getc(file)) != EOF;) {
		if (text->count == MAX_STREAM_MIB * MIB)
			return error_new(BKT_ERROR_BAD_DATA,
					 "%s is not UTF-8, and UTF-16 can be at most %d MiB long",
					 path, MAX_STREAM_MIB);
		TRY(vector_push(text, byte));
	}
	if (ferror(file))
		return error_system(errno, "cannot read %s", path);
	return vector_push(text, '\0');
}

struct bkt_error *utf16_convert_stream(FILE *file, const char *path, FILE **ret)
{
	AUTO_VECTOR byte_vector bytes = { 0 };
	int first = ungetc(getc(file), file);

	*ret = NULL;
	if (first != (uint8_t)LITTLE_ENDIAN_MARK[0] && first != (uint8_t)BIG_ENDIAN_MARK[0])
		return NULL;
	TRY(read_rest(file, path, &bytes));

	size_t size = bytes.count - 1;
	AUTO_FREE char *text = (char *)TAKE(bytes.items);
	TRY(utf16_convert(path, &text, &size));

	AUTO_FCLOSE FILE *copy = fmemopen(NULL, size + 1, "w+");
	if (!copy || fwrite(text, 1, size, copy) != size)
		return error_no_memory();
	rewind(copy);
	*ret = TAKE(copy);
	return NULL;
}
